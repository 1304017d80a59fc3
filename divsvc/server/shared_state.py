"""What a server's workers share: their request counters, and which of them are ready.

It is a mapped file with no name, which nothing that cleans a temporary directory can remove. Each worker owns one
slot. Ownership and readiness are POSIX record locks, which the kernel releases when a process ends for any reason.
"""

import fcntl
import mmap
import os
import tempfile
from collections.abc import Callable
from multiprocessing.reduction import DupFd
from typing import Protocol

import numpy as np

SPARE_SLOTS = 16  # for replacements that start before the old worker has ended
COUNTER_BYTES = 8


class _Descriptor(Protocol):
    def detach(self) -> int: ...


class SharedState:
    """It reaches a spawned worker by pickling. It is never closed, as that would release the process's locks."""

    def __init__(self, descriptor: int, worker_count: int) -> None:
        self.worker_count = worker_count
        self._descriptor = descriptor
        self._slot_count = worker_count + SPARE_SLOTS
        self._counters = np.frombuffer(mmap.mmap(descriptor, 0)).reshape(self._slot_count, -1)
        self._slot: int | None = None
        self._is_ready = False

    @classmethod
    def create(cls, worker_count: int, counter_count: int) -> SharedState:
        with tempfile.TemporaryFile() as file:
            file.write(bytes((worker_count + SPARE_SLOTS) * counter_count * COUNTER_BYTES))
            file.flush()
            return cls(os.dup(file.fileno()), worker_count)

    def __reduce__(self) -> tuple[Callable[..., SharedState], tuple[_Descriptor, int]]:
        return _attach, (DupFd(self._descriptor), self.worker_count)

    def acquire_slot(self) -> memoryview[float]:
        """This worker's counters. They go on from those of the slot's last owner, so that no total ever falls."""
        self._slot = next(slot for slot in range(self._slot_count) if self._try_lock(slot, fcntl.LOCK_EX))
        return self._counters[self._slot].data.cast("B").cast("d")

    def sum_counters(self) -> np.ndarray:
        return self._counters.sum(axis=0)

    def mark_ready(self) -> None:
        assert self._slot is not None
        fcntl.lockf(self._descriptor, fcntl.LOCK_EX, 1, self._slot_count + self._slot)
        self._is_ready = True

    def count_ready_workers(self) -> int:
        others = (slot for slot in range(self._slot_count) if slot != self._slot)
        return self._is_ready + sum(self._is_locked(self._slot_count + slot) for slot in others)

    def _is_locked(self, offset: int) -> bool:
        if not self._try_lock(offset, fcntl.LOCK_SH):
            return True
        fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, offset)
        return False

    def _try_lock(self, offset: int, mode: int) -> bool:
        try:
            fcntl.lockf(self._descriptor, mode | fcntl.LOCK_NB, 1, offset)
        except BlockingIOError, PermissionError:
            return False
        return True


def _attach(descriptor: _Descriptor, worker_count: int) -> SharedState:
    return SharedState(descriptor.detach(), worker_count)
