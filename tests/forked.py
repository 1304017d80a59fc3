"""Real child processes that start in milliseconds: forks of a server that has imported divsvc.

The server opens no database and loads no kernel. Tests of start-up itself need a new interpreter.
"""

import gc
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        __name__,
        "alembic.command",
        "alembic.config",
        "divsvc.cli.app",
        "divsvc.service.api",
        "divsvc.service.data.loading",
        "divsvc.service.runs.reranking",
        "divsvc.storage.tables",
        "duckdb",
        "numba.cpython.unicode",
        "numba.np.arrayobj",
        "pandas",
        "pyarrow.dataset",
        "pyarrow.parquet",
        "sklearn.decomposition",
        "sklearn.feature_extraction.text",
        "typer",
    ]
)


class ForkedProcess:
    """Runs `code` as `python -c` does, behind the part of `subprocess.Popen`'s interface that the tests use.

    `stdout` and `stderr` are text pipes. Standard input is empty.
    """

    def __init__(self, code, *arguments, cwd=None, preexec_fn=None):
        """`preexec_fn` must be picklable."""
        readers, writers = zip(*(_CONTEXT.Pipe(duplex=False) for _ in range(2)), strict=True)
        argv = ["-c", *map(str, arguments)]
        self._process = _CONTEXT.Process(
            target=_run_code, args=(code, argv, dict(os.environ), cwd or os.curdir, writers, preexec_fn)
        )
        self._process.start()
        self.stdout, self.stderr = (os.fdopen(os.dup(reader.fileno())) for reader in readers)
        for connection in (*readers, *writers):
            connection.close()

    @property
    def returncode(self):
        return self._process.exitcode

    def send_signal(self, signal_number):
        if self.returncode is None:
            os.kill(self._process.pid, signal_number)

    def communicate(self):
        with self.stdout, self.stderr, ThreadPoolExecutor(1) as executor:
            errors = executor.submit(self.stderr.read)
            try:
                output = self.stdout.read()
                self._process.join()
            except BaseException:
                self._process.kill()
                raise
            return output, errors.result()


def _run_code(code, argv, environment, working_directory, writers, preexec_fn):
    gc.freeze()  # a collection would copy every page of the preloaded modules
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor, writer in enumerate(writers, start=1):
        os.dup2(writer.fileno(), descriptor)
        writer.close()
    sys.stdout = os.fdopen(1, "w", closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)
    os.chdir(working_directory)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    tempfile.tempdir = None
    sys.argv = argv
    if preexec_fn:
        sys.dont_write_bytecode = True  # a limit on file size would truncate it
        preexec_fn()
    exec(code, {"__name__": "__main__"})
