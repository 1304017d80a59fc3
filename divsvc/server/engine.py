"""Where a worker's requests run: at once if they are sure to be quick, or else on a thread."""

import asyncio
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from starlette.exceptions import HTTPException

import divsvc.limits
from divsvc.features.loaded import FeatureCache
from divsvc.methods.rules import deadline
from divsvc.server import limits
from divsvc.server.metrics import Metrics
from divsvc.server.shared_state import SharedState
from divsvc.server.warming import preload_new_lists, warm
from divsvc.service.serving.follower import Follower
from divsvc.service.serving.snapshot import NotLoadedError
from divsvc.storage.followed import ReadOnlyDatabase

SWITCH_SECONDS = 0.0005  # how long a slow request's thread may keep the GIL from the others


class _RequestQueue:
    """Threads, and a bounded number of requests that wait for them."""

    def __init__(self, follower: Follower, thread_count: int) -> None:
        self._follower = follower
        self._threads = ThreadPoolExecutor(thread_count, "divsvc-request")
        self._capacity = thread_count + limits.WAITING_REQUESTS
        self._request_count = 0  # running or waiting

    async def run[T](self, call: Callable[..., T], *arguments: object) -> T:
        if self._request_count >= self._capacity:
            raise HTTPException(503, "too many requests are waiting; try again shortly", {"Retry-After": "1"})
        self._request_count += 1
        try:
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._threads, self._run_with_deadline, call, *arguments)
        finally:
            self._request_count -= 1

    def stop(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _run_with_deadline[T](self, call: Callable[..., T], *arguments: object) -> T:
        with deadline.time_limit(limits.REQUEST_SECONDS):
            return self._follower.answer(call, *arguments)


class Engine:
    """Each of its `answer` methods returns `call(snapshot, *arguments)`.

    Attributes:
        is_warm: Whether this worker has loaded its lists and compiled its kernels.
    """

    def __init__(self, database_path: str, state: SharedState) -> None:
        database = ReadOnlyDatabase(database_path)
        database.prepare(create=False)
        self.follower = Follower(database, FeatureCache())
        self.metrics = Metrics(state, self.follower)
        self.is_warm = False
        self._state = state
        self._stopping = threading.Event()
        self._slow_queue = _RequestQueue(self.follower, limits.THREADS)
        self._loading_queue = _RequestQueue(self.follower, limits.LOADING_THREADS)

    def start(self) -> None:
        """Set the process up for serving, and warm it in the background. Requests are answered meanwhile, slowly."""
        divsvc.limits.SOLVER_WORK = limits.SOLVER_WORK
        divsvc.limits.SOLVER_VARIABLES = limits.SOLVER_VARIABLES
        sys.setswitchinterval(SWITCH_SECONDS)
        threading.Thread(target=self._warm, name="divsvc-warming", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        self._slow_queue.stop()
        self._loading_queue.stop()
        self.follower.close()

    @property
    def is_ready(self) -> bool:
        """Whether every worker is alive and warm, since any of them may get the next request."""
        return self.is_warm and self._state.count_ready_workers() >= self._state.worker_count

    async def answer_quick[T](self, call: Callable[..., T], *arguments: object) -> T:
        """On the event loop. If the snapshot lacks something, the call waits for that alone, behind no slow request."""
        try:
            return call(self.follower.current(), *arguments)
        except NotLoadedError:
            pass
        return await self._loading_queue.run(call, *arguments)

    async def answer_slow[T](self, call: Callable[..., T], *arguments: object) -> T:
        return await self._slow_queue.run(call, *arguments)

    def _warm(self) -> None:
        warm(self.follower)
        self.is_warm = True
        self._state.mark_ready()
        preload_new_lists(self.follower, self._stopping)
