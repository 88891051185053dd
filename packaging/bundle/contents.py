"""Select which of the modules and binaries that PyInstaller finds go in the bundle."""

import re
import subprocess
import sys
from pathlib import Path

Entry = tuple[str, str, str]
"""A PyInstaller table entry: the name in the bundle, the source path and the type code."""

EXCLUDED_MODULES = [
    *("PySide6.QtNetwork", "openvino.tools", "openvino_telemetry"),
    *("pip", "readline", "setuptools", "tkinter"),
]

_UNUSED_BINARY = re.compile(
    r"openvino_(intel_[gn]pu|auto|hetero|gguf|jax|paddle|pytorch|tensorflow)"
    r"|py_(jax|paddle|pytorch|tensorflow)_frontend"
    r"|plugins/(egl|generic|network|tls|wayland|xcbgl)"
    r"|q(eglfs|gtk3|linuxfb|minimal|pdf|vkkhr|vnc|wayland)|virtualkeyboard"
)
_HOST_LIBRARY = re.compile(
    r"ld-linux|lib(c|dl|m|mvec|pthread|resolv|rt|util|gcc_s|stdc\+\+|z|EGL|GL|X11|X11-xcb|xcb"
    r"|dbus-1|fontconfig|freetype|glib-2\.0|gthread-2\.0)\.so"
)
"""Libraries that are never bundled, because they must match the host's drivers and settings."""


def is_from_system(source: Path) -> bool:
    """Return whether `source` belongs to the operating system instead of to Python."""
    return not (source.is_relative_to(sys.prefix) or "python" in source.name)


def select_required_binaries(binaries: list[Entry]) -> list[Entry]:
    """Return `binaries` without unused plugins and, on Linux, libraries that nothing links to."""
    used_binaries = [
        entry for entry in binaries if not _UNUSED_BINARY.search(Path(entry[0]).as_posix())
    ]
    return _collect_dependencies(used_binaries) if sys.platform == "linux" else used_binaries


def _collect_dependencies(binaries: list[Entry]) -> list[Entry]:
    """Return the extensions, the plugins and their transitive links, except host libraries."""
    entries_by_name: dict[str, list[Entry]] = {}
    for entry in binaries:
        entries_by_name.setdefault(Path(entry[0]).name, []).append(entry)
    loaded_by_name = re.compile(r"libpython|/plugins/|^openvino/")
    required = [
        entry for entry in binaries if entry[2] == "EXTENSION" or loaded_by_name.search(entry[0])
    ]
    for _, source, _ in required:  # a breadth-first search: the loop appends to this list
        headers = subprocess.check_output(["objdump", "--private-headers", source], text=True)
        for library in re.findall(r"NEEDED\s+(\S+)", headers):
            if _HOST_LIBRARY.match(library):
                continue
            if library not in entries_by_name:
                sys.exit(f"{source} links to {library}, which is not installed.")
            required += [entry for entry in entries_by_name[library] if entry not in required]
    return required
