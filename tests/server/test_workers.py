"""The worker processes of a real server on loopback."""

import os
import re
import shutil
import signal
import socket
import time

from prometheus_client.parser import text_string_to_metric_families

from tests.server.process import serving, wait_until

KEEP_ALIVE_SECONDS = 2


def read_metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    (value,) = [sample.value for sample in samples if (sample.name, sample.labels) == (name, labels)]
    return value


def test_readiness_and_metrics_follow_the_workers_and_need_no_temporary_file(abcd, tmp_path):
    abcd.rerank("abcd", "top", k=2, name="home")
    temporary_directory = tmp_path / "temporary"
    temporary_directory.mkdir()
    log = tmp_path / "log"
    options = ("--workers", 2, "--keep-alive", KEEP_ALIVE_SECONDS)
    with serving(abcd.database.path, log, *options, TMPDIR=str(temporary_directory)) as client:
        client.headers["Connection"] = "close"  # so that both workers get requests
        shutil.rmtree(temporary_directory)
        for _ in range(20):
            assert client.get("/ready").ok and client.get("/lists/home").ok
        assert read_metric(client, "divsvc_ready_workers") == 2

        worker_id = int(re.search(r"Started server process \[(\d+)\]", log.read_text())[1])
        os.kill(worker_id, signal.SIGKILL)
        wait_until(lambda: "died" in log.read_text())
        assert client.get("/ready").status_code == 503
        assert read_metric(client, "divsvc_ready_workers") == 1
        wait_until(lambda: client.get("/ready").ok, 300)
        for _ in range(10):
            assert client.get("/lists/home").ok
        assert read_metric(client, "divsvc_requests_total", route="lists", status="200") == 30
        assert read_metric(client, "divsvc_request_seconds_bucket", route="lists", le="+Inf") == 30

        with socket.create_connection(("127.0.0.1", client.port), timeout=60) as connection:
            started = time.monotonic()
            connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert connection.makefile("rb").read().startswith(b"HTTP/1.1 200")  # until the server closes it
            assert time.monotonic() - started > KEEP_ALIVE_SECONDS - 0.1
    assert "Traceback" not in log.read_text()
