"""Downloads, from a server on loopback."""

import hashlib
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

import divsvc
from divsvc.ingest import download


@pytest.fixture
def server(simulated, tmp_path, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            served.asked.append(self.path)
            failure = served.failures.pop(0) if served.failures else None
            if failure == "hang up":
                return
            self.send_response(failure or served.status)
            self.send_header("Content-Length", str(served.length or len(served.body)))
            self.end_headers()
            self.wfile.write(served.body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.body = Path(shutil.make_archive(tmp_path / "ml", "zip", simulated.parent)).read_bytes()
        served.asked = []
        served.status = 200
        served.length = None
        served.failures = []
        monkeypatch.setattr(download, "BACKOFF_SECONDS", 0)
        monkeypatch.setenv("DIVSVC_MOVIELENS_URL", f"http://127.0.0.1:{served.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setitem(download.RELEASES, "ml-25m", hashlib.md5(served.body).hexdigest())
        threading.Thread(target=served.serve_forever, args=(0.01,)).start()
        yield served
        served.shutdown()


@pytest.mark.parametrize(("name", "fetches"), [("ml-25m", 2), ("ml-latest-small", 3)])
def test_a_release_is_fetched_once_unless_damaged_or_changing(empty, server, tmp_path, name, fetches):
    assert empty.load(name).ratings == 1800
    assert not empty.load(name).changed and server.asked == [f"/{name}.zip"]
    (tmp_path / "cache" / f"{name}.zip").write_bytes(b"damaged")
    assert not empty.load(name).changed and not empty.load(name, update=True).changed
    assert len(server.asked) == fetches


@pytest.mark.parametrize("name", ["ml-25m", "ml-latest-small"])
@pytest.mark.parametrize("fault", ["cut", "flipped", "missing"])
def test_a_broken_download_leaves_nothing(empty, server, tmp_path, name, fault):
    body = server.body
    if fault == "cut":
        server.body = body[:5000]
        server.length = len(body)
    elif fault == "flipped":
        server.body = body[:5000] + bytes(8) + body[5008:]
    else:
        server.status = 404
    with pytest.raises(divsvc.DataError, match=f"{name}.zip.*DIVSVC_MOVIELENS_URL"):
        empty.load(name)
    assert list((tmp_path / "cache").iterdir()) == [] and len(empty.sql("FROM items")) == 0


@pytest.mark.parametrize("failures", [[503], [500, 502, 504], ["hang up"], ["hang up", 429]])
def test_a_passing_failure_is_tried_again(server, failures):
    server.failures = list(failures)
    assert download.locate("ml-25m").read_bytes() == server.body
    assert len(server.asked) == len(failures) + 1


@pytest.mark.parametrize(("status", "requests"), [(503, download.RETRIES + 1), (404, 1)])
def test_a_lasting_failure_names_the_mirror_variable(server, status, requests):
    server.status = status
    with pytest.raises(divsvc.DataError, match=f"{status}.*DIVSVC_MOVIELENS_URL"):
        download.locate("ml-25m")
    assert len(server.asked) == requests
