"""Replacing the database by a copy in one step, and clearing what a crash left of one."""

import errno
import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOG = ".wal"  # DuckDB's write-ahead log
COPY = ".divsvc-copy"  # a copy that is being written
READY = ".divsvc-ready"  # a whole copy that is about to take the database's name
LINK = ".divsvc-link"  # a second name for the database, for a moment
UNFINISHED = (COPY, COPY + LOG, LINK, LINK + LOG)  # what a killed write may leave; none has anything to recover

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
CHUNK_BYTES = 8 * 2**20
MOUNTS = Path("/proc/self/mounts")
MOUNT_INFO = Path("/proc/self/mountinfo")


def beside(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


def has_leftovers(path: Path) -> bool:
    return any(beside(path, suffix).exists() for suffix in (*UNFINISHED, READY))


def clear_leftovers(path: Path) -> None:
    """Finish or undo an interrupted replacement. Only for the holder of the writers' lock."""
    for suffix in UNFINISHED:
        beside(path, suffix).unlink(missing_ok=True)
    ready = beside(path, READY)
    if not ready.exists():
        return
    # With the log still there, the old file is whole. Without it, only the copy is.
    if beside(path, LOG).exists() or path.stat().st_mtime_ns > ready.stat().st_mtime_ns:
        ready.unlink()
    else:
        ready.replace(path)


def can_replace(path: Path) -> bool:
    """Not a file that is mounted on its own, as into a container, or another user's in a folder such as /tmp."""
    folder = path.parent.stat()
    if folder.st_mode & stat.S_ISVTX and os.geteuid() not in (0, folder.st_uid, path.stat().st_uid):
        return False
    return not is_mount_point(path)


def is_mount_point(path: Path) -> bool:
    return MOUNTS.exists() and _escape_mount_point(path) in MOUNTS.read_bytes().split()


def is_mount_source_deleted(path: Path) -> bool:
    """Whether the file that is bind-mounted at `path` has been deleted or replaced in its own directory."""
    mounts = (line.split()[3:5] for line in MOUNT_INFO.read_bytes().splitlines())
    return {mount_point: source for source, mount_point in mounts}.get(_escape_mount_point(path), b"").endswith(
        b"//deleted"
    )


def _escape_mount_point(path: Path) -> bytes:
    return re.sub(rb"[ \t\n\\]", lambda match: b"\\%03o" % ord(match[0]), os.fsencode(path))


def is_out_of_space(error: BaseException) -> bool:
    """DuckDB's errors have no errno, but they quote its message."""
    return any(os.strerror(code) in str(getattr(error, "orig", error)) for code in NO_ROOM)


@contextmanager
def replacement(path: Path, copied: bool) -> Iterator[Path]:
    """Yield a path to build the new database at, as a copy of the old one or empty; then swap it in."""
    copy = beside(path, COPY)
    try:
        if copied:
            _copy_privately(path, copy)
            if beside(path, LOG).exists():  # it may hold committed rows
                _copy_privately(beside(path, LOG), beside(copy, LOG))
        yield copy
        if path.exists():
            _copy_permissions(path, copy)
        _swap(copy, path)
    finally:
        clear_leftovers(path)


def _copy_privately(source: Path, target: Path) -> None:
    target.touch(0o600)
    try:
        _copy_in_kernel(source, target)
    except AttributeError, OSError:  # only Linux has the call, and not on every file system
        shutil.copyfile(source, target)


def _copy_in_kernel(source: Path, target: Path) -> None:
    """XFS, Btrfs and ZFS share the blocks in place of copying them, and NFS copies on the server."""
    with source.open("rb") as reading, target.open("wb") as writing:
        offset = 0
        while size := os.copy_file_range(reading.fileno(), writing.fileno(), CHUNK_BYTES):
            # This starts the write to disk, which then overlaps with the rest of the copy.
            os.posix_fadvise(writing.fileno(), offset, size, os.POSIX_FADV_DONTNEED)
            offset += size
    if offset != source.stat().st_size:
        raise OSError(errno.EIO, "the copy is incomplete")


def _copy_permissions(source: Path, target: Path) -> None:
    status = source.stat()
    owner = status.st_uid if os.geteuid() == 0 else -1  # only root can give a file away
    with suppress(PermissionError):
        os.chown(target, owner, status.st_gid)
    shutil.copystat(source, target)
    os.utime(target)


def _swap(copy: Path, path: Path) -> None:
    _sync(copy)
    log = beside(path, LOG)
    if log.exists():
        # The old log doesn't fit the new file, so it must go first, and this name marks that moment.
        copy = copy.replace(beside(path, READY))
        log.unlink()
    copy.replace(path)
    _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
