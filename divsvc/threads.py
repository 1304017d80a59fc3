"""Spreading work that releases the GIL over the cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice

from divsvc.cpu_quota import allowed_cores
from divsvc.errors import OptionError

TASKS_PER_THREAD = 8  # enough to even out tasks of unequal length
IN_FLIGHT = 2  # one input is read while another is computed


def cores() -> int:
    """How many threads to use: DIVSVC_THREADS, or the cores that this process may run on, within its CPU quota."""
    given = os.environ.get("DIVSVC_THREADS", "").strip()
    if given.isdecimal():
        return max(int(given), 1)
    if given:
        raise OptionError(f"DIVSVC_THREADS must be a whole number, not {given!r}")
    usable = os.process_cpu_count() or 1
    return min(usable, allowed_cores() or usable)


class _Worker(threading.local):
    is_ahead = False  # whether this thread is one of `ahead`'s


_WORKER = _Worker()


def _threads_to_spare() -> int:
    """Where `ahead` has a thread on every core already, more would only take turns."""
    return 1 if _WORKER.is_ahead and cores() <= IN_FLIGHT else cores()


def _mark_as_ahead() -> None:
    _WORKER.is_ahead = True


def in_parts[T](work: Callable[[int, int], T], lists: int, tasks: int, threads: int | None = None) -> list[T]:
    """Call `work(first, end)` over the lists in about that many tasks, on all cores."""
    threads = threads or _threads_to_spare()
    tasks = min(tasks, lists, TASKS_PER_THREAD * threads)
    if tasks < 2 or threads == 1:
        return [work(0, lists)]
    cuts = [lists * task // tasks for task in range(tasks + 1)]
    with ThreadPoolExecutor(threads) as executor:
        return list(executor.map(work, cuts[:-1], cuts[1:]))


def ahead[S, T](work: Callable[[S], T], inputs: Iterable[S]) -> Generator[T]:
    """`map`, with the next few results being made while the caller uses one."""
    inputs = iter(inputs)
    first = list(islice(inputs, 2))
    if len(first) < 2:
        yield from map(work, first)
        return
    pending: deque[Future[T]] = deque()
    with ThreadPoolExecutor(IN_FLIGHT, initializer=_mark_as_ahead) as executor:
        for given in chain(first, inputs):
            pending.append(executor.submit(work, given))
            if len(pending) > IN_FLIGHT:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
