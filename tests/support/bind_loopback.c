/* Preloaded into the DICOM test servers, which have no option for their listening address. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netinet/in.h>

int bind(int descriptor, __CONST_SOCKADDR_ARG argument, socklen_t length) {
    const struct sockaddr *address = argument.__sockaddr__;
    int (*bind_next)(int, const void *, socklen_t) = dlsym(RTLD_NEXT, "bind");
    if (address->sa_family == AF_INET) {
        struct sockaddr_in loopback = *(const struct sockaddr_in *)address;
        loopback.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        return bind_next(descriptor, &loopback, length);
    }
    if (address->sa_family == AF_INET6) {
        struct sockaddr_in6 loopback = *(const struct sockaddr_in6 *)address;
        loopback.sin6_addr = in6addr_loopback;
        return bind_next(descriptor, &loopback, length);
    }
    return bind_next(descriptor, address, length);
}
