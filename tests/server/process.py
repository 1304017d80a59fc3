"""A real server on loopback, for tests and benchmarks."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import requests

START_SECONDS = 900  # with an empty cache, every kernel is compiled first


class Client(requests.Session):
    def __init__(self, port):
        super().__init__()
        self.trust_env = False  # no proxy
        self.port = port
        self.url = f"http://127.0.0.1:{port}"

    def request(self, method, url, **keywords):
        return super().request(method, self.url + url, **{"timeout": 120} | keywords)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def running(arguments, log, **variables):
    """`python -m` with these arguments and a port, once it answers /ready."""
    client = Client(free_port())
    command = [sys.executable, "-m", *map(str, arguments), "--port", str(client.port)]
    environment = {name: value for name, value in os.environ.items() if name != "DIVSVC_TOKEN"} | variables

    def is_ready():
        assert process.poll() is None, log.read_text()
        with suppress(requests.ConnectionError):
            return client.get("/ready").ok
        return False

    with log.open("w") as output, client:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
        try:
            wait_until(is_ready, START_SECONDS)
            yield client
        finally:
            process.terminate()
            process.wait(60)


def serving(db, log, *options, **variables):
    return running(["divsvc", "serve", "--db", db, *options], log, **variables)
