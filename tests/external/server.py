"""A real PostgreSQL server of the tests' own, on loopback and a socket of its own, which asks for a password."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

USER = "owner"
PASSWORD = "s3cr@t/hunter2"


def programs():
    """The folder of the server's programs: on PATH, or where Debian keeps them. None if there is none."""
    on_path = shutil.which("initdb")
    found = [Path(on_path).resolve()] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return found[-1].parent if found else None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(durable=False):
    """Yield the URL of its database `postgres`."""
    account = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory(prefix="divsvc-postgres-") as folder:
        Path(folder, "password").write_text(PASSWORD)
        if account:
            shutil.chown(folder, account)
            shutil.chown(Path(folder, "password"), account)

        def run(program, *arguments):
            command = [programs() / program, "--pgdata", "data", *arguments]
            subprocess.run(command, cwd=folder, user=account, check=True, stdout=subprocess.DEVNULL)

        port = free_port()
        settings = f"-h 127.0.0.1 -p {port} -k {folder} -c fsync={durable}"
        run("initdb", "-U", USER, "--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8", "--no-locale", "--no-sync")
        run("pg_ctl", "start", "--log=log", "--options", settings)
        try:
            yield f"postgresql://{USER}:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
