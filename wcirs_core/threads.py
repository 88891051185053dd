"""Process an iterable on several threads, in order and with bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import groupby, islice
from math import prod
from typing import Any, TypeVar

import cv2

Item = TypeVar("Item")
Result = TypeVar("Result")

CPU_COUNT = cv2.getNumberOfCPUs()
"""The usable cores. Unlike `os.cpu_count`, this honours CPU affinity and a cgroup quota."""
WORKER_COUNT = max(2, min(CPU_COUNT, 8))
"""At least two, so that one batch is decoded while the engine runs another."""

_MAX_CHUNK_PIXELS = 1 << 20
_MAX_CHUNK_IMAGES = 16


def has_spare_cores() -> bool:
    """Return whether more than the two cores that a scan occupies are usable.

    Otherwise additional threads only increase the window's latency.
    """
    return CPU_COUNT > 2


def iter_chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Yield `items` in lists of length `size`. The last list may be shorter."""
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])


def iter_image_chunks(
    images: Iterable[Item], get_size: Callable[[Item], tuple[int, ...]]
) -> Iterator[list[Item]]:
    """Yield `images` in lists of one size, each long enough to be worth passing to a thread.

    `get_size` returns an image's width and height, in either order.
    """
    for size, group in groupby(images, get_size):
        yield from iter_chunks(group, min(_MAX_CHUNK_PIXELS // prod(size) + 1, _MAX_CHUNK_IMAGES))


def map_with_prefetch(
    function: Callable[[Item], Result], items: Iterable[Item], worker_count: int = WORKER_COUNT
) -> Generator[Result]:
    """Map `function` over `items` on a thread pool, with up to `worker_count` results prefetched.

    Executor.map would consume all of `items` at once.
    """
    futures: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(worker_count, "prefetch") as executor:
        for item in items:
            futures.append(executor.submit(function, item))
            if len(futures) > worker_count:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()


def map_in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map `function` over `items` in order, on a thread pool if there are spare cores."""
    return map_with_prefetch(function, items) if has_spare_cores() else map(function, items)


def create_executor(name: str) -> Executor:
    """Return a thread pool if there are spare cores, and else an executor without threads."""
    return ThreadPoolExecutor(WORKER_COUNT, name) if has_spare_cores() else _InlineExecutor()


class _InlineExecutor(Executor):
    def submit(
        self, function: Callable[..., Result], /, *args: Any, **kwargs: Any
    ) -> Future[Result]:
        """Call `function` immediately. An exception propagates to the caller."""
        future = Future[Result]()
        future.set_result(function(*args, **kwargs))
        return future


def prefetch_items(items: Iterator[Item]) -> Generator[Item]:
    """Yield `items`, prefetching one on another thread if there are spare cores.

    No item may be None.
    """
    if not has_spare_cores():
        yield from items
        return
    with ThreadPoolExecutor(1, "prefetch") as executor:
        future = executor.submit(next, items, None)
        while (item := future.result()) is not None:
            future = executor.submit(next, items, None)
            yield item
