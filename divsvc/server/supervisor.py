"""The process that starts a server's workers, and replaces those that end."""

from typing import override

from uvicorn.supervisors import Multiprocess


class Supervisor(Multiprocess):
    """It notices at once that a worker ended during a health check.

    uvicorn keeps the worker's end of their pipe open, so that it would wait for the check's whole timeout.
    """

    @override
    def keep_subprocess_alive(self) -> None:
        for process in self.processes:
            process.child_conn.close()
        super().keep_subprocess_alive()
