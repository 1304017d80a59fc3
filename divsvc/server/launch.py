"""Starting a server. Whatever is wrong with its settings or its database is refused before a port is bound."""

import signal
import socket
import sys
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from divsvc import checks
from divsvc.errors import OptionError
from divsvc.server.settings import TOKEN_VARIABLE, is_loopback, read_token
from divsvc.server.shared_state import SharedState
from divsvc.service.api import IN_MEMORY, database_path
from divsvc.storage.followed import ReadOnlyDatabase

if TYPE_CHECKING:
    from starlette.applications import Starlette

LIBRARIES = ("msgspec", "prometheus_client", "starlette", "uvicorn")
LARGEST_PORT = 65_535
MAX_KEEP_ALIVE_SECONDS = 86_400
SHUTDOWN_SECONDS = 10  # for the requests under way
SILENT_WORKER_SECONDS = 60  # before one is replaced; compiling a kernel can keep it silent for long


def serve(path: str | None, host: str, port: int, workers: int, token_file: Path | None, keep_alive: int) -> None:
    """Answer requests until the process is told to stop."""
    checks.integer("port", port, limit=LARGEST_PORT)
    checks.integer("workers", workers)
    checks.integer("keep_alive", keep_alive, limit=MAX_KEEP_ALIVE_SECONDS)
    token = read_token(token_file)
    if token is None and not is_loopback(host):
        raise OptionError(
            f"other machines could reach {host!r}, so it needs a token; set {TOKEN_VARIABLE}, or give --token-file"
        )
    if not all(map(find_spec, LIBRARIES)):
        raise OptionError("serving over HTTP needs the extra `serve`: pip install 'divsvc[serve]'")
    if path == IN_MEMORY:
        raise OptionError('":memory:" would have nothing to serve; give the path of a database')
    resolved_path = _validate_database(path)
    _require_free(host, port)

    import uvicorn

    from divsvc.server import metrics
    from divsvc.server.supervisor import Supervisor

    state = SharedState.create(workers, metrics.COUNTER_COUNT)
    config = uvicorn.Config(
        partial(_create_app, resolved_path, token, state),
        factory=True,
        host=host,
        port=port,
        workers=workers,
        ws="none",
        lifespan="on",
        access_log=False,  # its lines would hold users' ids
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=keep_alive,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        timeout_worker_healthcheck=SILENT_WORKER_SECONDS,
    )
    # uvicorn raises the signal again after its shutdown, and exit handlers must still remove a private copy.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if workers > 1:  # `uvicorn.run` would take only an import path, which can't carry the shared state
        Supervisor(config, [config.bind_socket()]).run()
    else:
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run()


def _validate_database(path: str | None) -> str:
    """Returns its resolved path. The private copy of an older format is deleted on return; workers make their own."""
    database = ReadOnlyDatabase(database_path(path))
    database.prepare(create=False)
    return str(database.path)


def _create_app(database_path: str, token: str | None, state: SharedState) -> Starlette:
    """Runs in each worker, so that their supervisor does not import the reranking code."""
    from divsvc.server import app

    return app.create(database_path, token, state)


def _require_free(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise OptionError(f"can't listen on {host!r}, port {port}: {error}; choose another --port or --host") from None
