"""The command that serves lists over HTTP."""

from pathlib import Path
from typing import Annotated

from typer import Option

from divsvc.cli.options import Db


def serve(
    port: Annotated[int, Option(help="The port to listen on.")] = 8000,
    host: Annotated[str, Option(help="The address to listen on. Any but a loopback one needs a token.")] = "127.0.0.1",
    workers: Annotated[int, Option(help="How many processes answer. Each holds the lists in memory.")] = 1,
    token_file: Annotated[
        Path | None, Option(help="A file with the token that requests must bear. [default: $DIVSVC_TOKEN itself]")
    ] = None,
    keep_alive: Annotated[
        int, Option(help="Seconds that an idle connection stays open. It must exceed a load balancer's idle timeout.")
    ] = 620,
    db: Db = None,
) -> None:
    """Serve published lists and live requests over HTTP. It follows publishes, and never writes."""
    from divsvc.server import launch

    launch.serve(db, host, port, workers, token_file, keep_alive)
