"""Check that a library's disk is local, is writable and has enough free space."""

import ctypes
import os
import re
import shutil
import sys
from pathlib import Path

import psutil

from wcirs_core.errors import StorageError

RESERVED_BYTES = 200 << 20
"""The free space that imports and backups leave, so that decisions can still be saved."""

# File systems that several hosts can mount, which excludes those of containers and VMs.
_NETWORK_FILE_SYSTEMS = re.compile(
    r"(fuse\.)?(nfs4?|cifs|smb\w*|afpfs|afs|ncpfs|webdav|davfs|ftp|sshfs|gvfsd-fuse|kio-fuse"
    r"|rclone|s3fs|gcsfuse|ceph(-fuse)?|glusterfs|lustre|gpfs|beegfs)"
)
_WINDOWS_REMOTE_DRIVE = 4


def require_free_space(directory: Path, byte_count: float) -> None:
    """Raise StorageError unless `byte_count` and `RESERVED_BYTES` fit on the directory's disk."""
    free_bytes = shutil.disk_usage(directory).free
    required_bytes = max(byte_count, 0) + RESERVED_BYTES
    if free_bytes < required_bytes:
        raise StorageError(
            f"The disk that holds {directory} has {free_bytes / 1e6:,.0f} MB free, "
            f"and this needs about {required_bytes / 1e6:,.0f} MB."
        )


def is_writable(database_path: Path) -> bool:
    """Return whether SQLite can write to `database_path`, which need not exist yet.

    The directory must be writable too, because even a reader creates a write-ahead log in it.
    """
    directory = next(path for path in database_path.parents if path.exists())
    written_paths = [directory, database_path] if database_path.exists() else [directory]
    return directory.is_dir() and all(os.access(path, os.W_OK) for path in written_paths)


def is_on_network_mount(directory: Path) -> bool:
    """Return whether `directory` is on a network file system, after resolving links.

    SQLite's write-ahead log requires shared memory, so two hosts would corrupt a library there.
    """
    real_path = Path(os.path.realpath(directory))
    if sys.platform == "win32":  # psutil does not list UNC paths
        drive_type = ctypes.windll.kernel32.GetDriveTypeW(real_path.anchor)
        return bool(drive_type == _WINDOWS_REMOTE_DRIVE)
    # A later mount hides an earlier one at the same mount point.
    types_by_mount_point = {
        Path(partition.mountpoint): partition.fstype
        for partition in psutil.disk_partitions(all=True)
    }
    for path in (real_path, *real_path.parents):
        if path in types_by_mount_point:
            return bool(_NETWORK_FILE_SYSTEMS.fullmatch(types_by_mount_point[path]))
    return False
