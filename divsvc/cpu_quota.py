"""The share of the processor that Linux's control groups allow this process, as in a container."""

import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

MEMBERSHIP = Path("/proc/self/cgroup")
HIERARCHY = Path("/sys/fs/cgroup")


@cache
def allowed_cores() -> int | None:
    """The tightest quota of this process's groups and their parents, rounded up. None if there is no quota."""
    quotas = [_quota_of(folder) for folder in _group_folders()]
    return min((quota for quota in quotas if quota is not None), default=None)


def _group_folders() -> Iterator[Path]:
    """A container may see its own group as the root, under the host's name for it; the parents include that."""
    for line in _text(MEMBERSHIP).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:  # cgroup v2
            root = HIERARCHY
        elif "cpu" in controllers.split(","):
            root = HIERARCHY / "cpu"
        else:
            continue
        relative = PurePosixPath(group.lstrip("/"))
        yield from (root / folder for folder in (relative, *relative.parents))


def _quota_of(folder: Path) -> int | None:
    version_2 = _text(folder / "cpu.max").split()
    quota, period = version_2 or (_text(folder / "cpu.cfs_quota_us"), _text(folder / "cpu.cfs_period_us"))
    if not quota.isdecimal():  # no limit is "max" in v2, and -1 in v1
        return None
    return math.ceil(int(quota) / int(period))


def _text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
