"""`divsvc serve` as a real process on loopback. The Python calls are the reference for what it answers."""

import gzip
import inspect
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import divsvc
from divsvc.cli.serving import serve
from divsvc.methods.registry import METHODS
from divsvc.methods.request import OPTIONS
from divsvc.server import limits
from divsvc.storage.followed import ReadOnlyDatabase
from tests.server.process import Client, free_port, serving, wait_until
from tests.support import ROOT, cli

POOL = {"item_ids": list(range(1, 101)), "scores": np.random.default_rng(0).random(100).tolist()}
TOKEN = "a-token-for-the-tests"


@pytest.fixture(scope="module")
def site(tmp_path_factory, simulated_template):
    folder = tmp_path_factory.mktemp("served")
    svc = divsvc.open(shutil.copy(simulated_template, folder / "served.duckdb"))
    svc.upsert_items({"item_id": range(1, 201), "price": range(1, 201)})
    svc.rerank("personal", name="home")
    svc.rerank("popular", k=3, name="everyone")
    svc.rerank("personal", name="spread", spread=0.5)
    hits = {"query": ["red kettle", "red kettle", "007"], "item_id": [6, 50, 1], "score": [2.0, 1.5, 3.0]}
    svc.rerank(svc.add_pool("search", hits, keyed_by="query"), "top", name="search/results")
    with serving(svc.database.path, folder / "log") as client:
        yield SimpleNamespace(svc=svc, client=client, folder=folder)
    log = (folder / "log").read_text()
    assert "Traceback" not in log, log


def ids_in(response):
    assert response.ok, response.text
    return [item["item_id"] for item in response.json()["items"]]


def test_lists_with_pages_a_fallback_and_keys(site):
    get = site.client.get
    expected = site.svc.show("home", 7)
    page = get("/lists/home?user=7").json()
    for field in ("item_id", "rank", "score", "title"):
        assert [item[field] for item in page["items"]] == expected[field].tolist()
    assert (page["version"], page["total"], page["next_offset"], page["is_fallback"]) == (1, 10, None, False)
    paged = []
    offset = 0
    while offset is not None:
        part = get(f"/lists/home?user=7&limit=4&offset={offset}").json()
        paged += part["items"]
        offset = part["next_offset"]
    assert paged == page["items"] and ids_in(get("/lists/home?user=7&offset=99")) == []

    spare = site.svc.show("everyone")["item_id"].tolist()
    anonymous = get("/lists/home?user=anon-1&fallback=everyone")
    assert ids_in(anonymous) == ids_in(get("/lists/everyone")) == spare and anonymous.json()["is_fallback"]
    assert ids_in(get("/lists/search/results?key=red kettle")) == [6, 50]
    assert ids_in(get("/lists/search/results?user=007")) == [1]


@pytest.mark.parametrize(
    "arguments",
    [
        *({"method": method, "user": 3} for method in METHODS),
        {"k": 5, "diversity": 0.9, "score_scale": "rank", "features": "default:1"},
        {"method": "ssd", "user": "3", "recent": 2, "window": 4},
        {"method": "pm2", "target": {"Drama": 2, "Comedy": 1}, "focus": 0.5},
        {"user": 3, "rules": [{"exclude": "rated"}, {"at_most": 4, "per": "genre"}, {"exclude": [4, 999]}]},
        {"rules": [{"pin": 150, "position": 2, "insert": True}, {"boost": 0.3, "where": "price < 10"}]},
        {"rules": [{"pin": 150, "position": 2}], "on_infeasible": "relax"},
        {"prices": "spread"},
        {"item_ids": [999, 1, 2], "scores": [3, 2, 1], "on_unknown": "drop"},
        {"shown": [1, 2, 3]},
        {"shown": "home", "user": 5},
    ],
    ids=str,
)
def test_a_live_request_gives_what_python_does(site, arguments):
    expected = site.svc.diversify(**POOL | arguments)
    answer = site.client.post("/diversify", json=POOL | arguments).json()
    assert (answer["item_ids"], answer["scores"]) == (expected.item_ids.tolist(), expected.scores.tolist())
    assert answer["indices"] == expected.indices.tolist()
    assert (answer["dropped_rules"], answer["notes"]) == (list(expected.dropped_rules), list(expected.notes))


@pytest.mark.parametrize(
    ("address", "status", "words"),
    [
        ("/lists/hom?user=1", 404, "did you mean 'home'"),
        ("/lists/home?user=999", 404, "fallback"),
        ("/lists/home?user=1&fallback=nothing", 404, "nothing"),
        ("/lists/home", 400, "name one"),
        ("/lists/home?usr=1", 400, "did you mean 'user'"),
        ("/lists/home?user=1&user=2", 400, "twice"),
        ("/lists/home?user=1&limit=0", 400, "limit"),
        ("/lists/home?user=1&offset=x", 400, "offset"),
        ("/nothing", 404, "/docs"),
        ("/diversify", 405, "/docs"),
    ],
)
def test_a_bad_address_is_named(site, address, status, words):
    response = site.client.get(address)
    assert response.status_code == status and words in response.json()["error"]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ({"item_ids": [1, 999], "scores": [1, 2]}, 404, "999"),
        ({"item_ids": [1, 999], "scores": [1, 2]}, 404, "on_unknown='drop'"),
        ({"on_unknown": "skip"}, 400, "on_unknown"),
        ({"rules": [{"at_least": 1, "where": "'drama' IN genres"}]}, 422, "did you mean 'Drama'"),
        ({"item_ids": [4, 4], "scores": [1, 2]}, 400, "twice"),
        ({"item_ids": [True], "scores": [1]}, 400, "item_ids"),
        ({"scores": [1]}, 400, "shape"),
        ({"metod": "mmr"}, 400, "metod"),
        ({"method": "mmr", "focus": 0.5}, 400, "focus"),
        ({"exposure": [{"at_most": 5, "per": "item"}]}, 400, "many users"),
        ({"diversity": 2}, 400, "from 0 to 1"),
        ({"features": "none"}, 404, "feature set"),
        ({"rules": [{"pin": 150, "position": 1}]}, 422, "pin 150"),
        ({"rules": [{"at_most": 1, "per": "colour"}]}, 400, "colour"),
        ({"k": limits.K + 1}, 400, str(limits.K)),
        ({"item_ids": [1] * (limits.POOL_SIZE + 1)}, 400, str(limits.POOL_SIZE)),
        ({"rules": [{"exclude": []}] * (limits.RULES + 1)}, 400, str(limits.RULES)),
        ({"rules": [{"exclude": [1] * 200, "user": [1] * 200}]}, 422, "limit"),
        ({"k": 100, "rules": [{"at_most": 9, "per": "genre"}] * 21}, 422, "times 21 rules"),
        ({"user": "x" * limits.BODY_BYTES}, 413, "limit"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_body_is_named(site, arguments, status, words):
    response = site.client.post("/diversify", json=POOL | arguments)
    assert response.status_code == status and words in response.json()["error"]


@pytest.mark.parametrize("content", [b"", b"{", b"[]", b'{"user": "\xff"}', b'{"rules": {"pin": ' + b"[" * 9999])
def test_what_is_no_json_object_is_refused(site, content):
    assert site.client.post("/diversify", data=content).status_code == 400


def test_no_request_can_name_a_file(site):
    """A file that Python would read gets the same refusal as one that isn't there."""
    rules = site.folder / "rules.json"
    items = site.folder / "items.csv"
    bodies = [
        *({option: str(path)} for option in OPTIONS if option != "attribute" for path in (rules, items)),
        {"rules": [{"exclude": str(items)}]},
        {"rules": {"exclude": str(items)}},
        {"rules": json.dumps([{"exclude": str(items)}])},
        {"rules": [{"exclude": {"item_id": [1]}}]},
        {"rules": [{"exclude_where": f"item_id IN (FROM '{items}')"}]},
    ]
    absent = [site.client.post("/diversify", json=POOL | body) for body in bodies]
    rules.write_text('[{"exclude": [1]}]')
    items.write_text("item_id\n1\n")
    present = [site.client.post("/diversify", json=POOL | body) for body in bodies]
    assert [response.text for response in absent] == [response.text for response in present]
    assert {response.status_code for response in present} <= {400, 404}


def test_a_web_page_under_another_name_is_refused(site):
    for host, status in (("shop.example", 421), ("localhost.example:80", 421), ("localhost:1", 200), ("[::1]:1", 200)):
        assert site.client.get("/lists/everyone", headers={"Host": host}).status_code == status


def test_others_are_answered_while_a_body_is_slow_to_come(site):
    with socket.create_connection(("127.0.0.1", site.client.port)) as slow:
        slow.sendall(b"POST /diversify HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n{")
        assert site.client.post("/diversify", json=POOL).ok


def test_an_idle_connection_outlasts_a_load_balancers_timeout():
    assert inspect.signature(serve).parameters["keep_alive"].default > 600  # `test_workers` checks that it is applied


def test_the_description_has_every_option_and_schemathesis_finds_no_fault(site, tmp_path):
    fields = site.client.get("/openapi.json").json()["components"]["schemas"]["DiversifyRequest"]["properties"]
    page = site.client.get("/docs").text
    assert all(option in fields and option in page for option in OPTIONS)
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{site.client.url}/openapi.json"]
    # A request that fits the schema may still name an unknown item, and so be refused.
    command += [
        "--exclude-checks=positive_data_acceptance",
        "--phases=examples,fuzzing",
        "--max-examples=40",
        "--seed=1",
    ]
    command += ["--suppress-health-check=all"]
    environment = os.environ | {"NO_PROXY": "127.0.0.1"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_odd_values_in_a_sound_request_never_fail_the_server(site):
    odd = [None, True, -1, 0, 1.5, 2**70, 1e308, "", "\0", "genre", [], [[1]], [None], [{}], {}, {"a": [1]}]
    rules = [
        {"pin": 5, "position": 1, "insert": True},
        {"exclude": [1], "user": 1},
        {"at_most": 9, "attribute": "price", "value": 3, "within": 9},
        {"at_least": 1, "genre": "Drama", "first": 5},
        {"boost": 0.1, "where": "price > $a", "parameters": {"a": 1}},
        {"min_score_kept": 0.5},
    ]
    bodies = [{"rules": [rule | {key: value}], "user": 1} for rule in rules for key in rule for value in odd]
    for field in ("user", "features", "k", "diversity", *OPTIONS):
        method = "ssd" if field in ("window", "recent") else "pm2"
        bodies += [{"method": method, field: value} for value in odd]
    failed = [body for body in bodies if site.client.post("/diversify", json=POOL | body).status_code >= 500]
    assert failed == []


def test_several_workers_behind_a_token_follow_publishes_and_count_together(abcd, tmp_path):
    abcd.rerank("abcd", "top", k=2, name="home")
    (tmp_path / "token").write_text(TOKEN + "\n")
    options = ("--workers", 2, "--token-file", tmp_path / "token")
    headers = {"Authorization": f"Bearer {TOKEN}", "Connection": "close"}  # so that both workers get requests
    is_published = threading.Event()

    def read_until_published(port):
        seen = []
        with Client(port) as reader:
            while not is_published.is_set():
                seen.append(ids_in(reader.get("/lists/home", headers=headers)))
        return seen

    with serving(abcd.database.path, tmp_path / "log", *options) as client, ThreadPoolExecutor() as threads:
        for wrong in ({}, {"Authorization": f"Bearer {TOKEN}x"}, {"Authorization": "Bearer é"}):
            assert client.get("/lists/home", headers=wrong).status_code == 401
            assert client.get("/metrics", headers=wrong).status_code == 401
            assert client.post("/diversify", headers=wrong).status_code == 401
        assert client.get("/health").ok
        readers = [threads.submit(read_until_published, client.port) for _ in range(2)]
        try:
            for k in (3, 2, 3):
                abcd.rerank("abcd", "top", k=k, name="home")
        finally:
            is_published.set()
        seen = [items for reader in readers for items in reader.result()]
        assert {"".join(items) for items in seen} <= {"AB", "ABC"}
        wait_until(lambda: 'divsvc_list_version{name="home"} 4' in client.get("/metrics", headers=headers).text)
        families = text_string_to_metric_families(client.get("/metrics", headers=headers).text)
        (counts,) = [family.samples for family in families if family.name == "divsvc_requests"]
        assert [one.value for one in counts if one.labels == {"route": "lists", "status": "200"}] == [len(seen)]

        body = {"item_ids": list("ABC"), "scores": [0.9, 0.8, 0.7], "k": 2, "method": "mmr", "diversity": 0.9}
        assert client.post("/diversify", json=body, headers=headers).json()["item_ids"] == ["A", "C"]
        abcd.database.path.unlink()
        unreadable = client.post("/diversify", json=body | {"features": "other"}, headers=headers)
        assert unreadable.status_code == 503 and str(tmp_path) not in unreadable.text
        assert client.get("/lists/home", headers=headers).ok
    assert TOKEN not in (tmp_path / "log").read_text()


@pytest.mark.parametrize(
    ("options", "token", "words"),
    [
        (["--host", "0.0.0.0"], None, "needs a token"),
        (["--host", ""], None, "needs a token"),
        ([], "short", "16 or more"),
        ([], None, "there is no database"),
    ],
)
def test_what_is_refused_before_a_port_is_bound(tmp_path, monkeypatch, options, token, words):
    """The database is missing too, so that even a failure of the guard would bind nothing."""
    monkeypatch.delenv("DIVSVC_TOKEN", raising=False)
    if token:
        monkeypatch.setenv("DIVSVC_TOKEN", token)
    done = cli("serve", "--db", tmp_path / "none.duckdb", "--port", free_port(), *options, check=False, timeout=120)
    assert done.returncode == 1 and words in done.stderr and list(tmp_path.iterdir()) == []


def test_a_port_in_use_is_named(site):
    done = cli("serve", "--db", site.svc.database.path, "--port", site.client.port, check=False, timeout=120)
    assert done.returncode == 1 and "--port" in done.stderr


def test_the_servers_database_is_never_written_nor_migrated(tmp_path):
    formats = os.environ.get("DIVSVC_FORMATS")
    if not formats:
        pytest.skip("set DIVSVC_FORMATS to the folder of released databases")
    content = gzip.decompress(min(Path(formats, "0001").glob("*.gz")).read_bytes())
    path = tmp_path / "old.duckdb"
    path.write_bytes(content)
    database = ReadOnlyDatabase(path)
    database.prepare(create=False)
    with database.read() as session:
        assert session.value("SELECT count(*) FROM published_runs") > 0
    with pytest.raises(divsvc.StorageError, match="read-only"), database.write():
        pass
    assert path.read_bytes() == content and list(tmp_path.iterdir()) == [path]


def test_the_stated_limits_are_the_real_ones():
    section = (ROOT / "docs/serving.md").read_text().split("### Limits")[1].split("\n#")[0]
    rows = [line for line in section.splitlines() if line.startswith("| ")][1:]
    stated = [float(row.split("|")[2].replace(",", "")) for row in rows]
    assert stated == [value for name, value in vars(limits).items() if name.isupper()]
