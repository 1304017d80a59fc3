"""Ids that a double can't hold, in JSON. `parse_int=float` reads it as JavaScript does."""

import json
import shutil

import pytest

import divsvc
from divsvc.cli import output
from tests.server.in_process import open_application

LARGE = [2**60 + 1, 2**60 + 2, 2**60 + 3]
USER = -(2**60) - 1
TEXTS = [str(item_id) for item_id in [7, *LARGE]]


def read_as_javascript(text):
    return json.loads(text, parse_int=float)


def publish_lists(svc, item_ids, user_id):
    svc.load_items({"item_id": item_ids, "genres": ["a", "b", "a", "c"]})
    pool = {"user_id": [user_id] * 4 + [5], "item_id": [*item_ids, item_ids[0]], "score": [4, 3, 2, 1, 1]}
    svc.rerank(svc.add_pool("scores", pool), "top", name="home")


@pytest.fixture(scope="module")
def service(tmp_path_factory, empty_template):
    svc = divsvc.open(shutil.copy(empty_template, tmp_path_factory.mktemp("ids") / "large.duckdb"))
    publish_lists(svc, [7, *LARGE], USER)
    return svc


@pytest.fixture(scope="module")
def application(service):
    with open_application(service) as application:
        yield application


def get_item_ids(application, user_id):
    page = read_as_javascript(application.request(f"/lists/home?user={user_id}").text)
    return [item["item_id"] for item in page["items"]]


def test_every_id_of_the_catalogue_is_a_string(application):
    assert get_item_ids(application, USER) == TEXTS
    assert get_item_ids(application, 5) == ["7"]


@pytest.mark.parametrize(
    ("arguments", "expected_indices"),
    [
        ({}, [0, 1, 2, 3]),
        ({"item_ids": [7, TEXTS[1], LARGE[1], TEXTS[3]]}, [0, 1, 2, 3]),
        ({"shown": [TEXTS[2]]}, [0, 1, 3]),
        ({"shown": "home", "user": str(USER)}, []),
        ({"method": "ssd", "diversity": 0, "recent": [TEXTS[2]]}, [0, 1, 2, 3]),
        ({"rules": [{"pin": TEXTS[2], "position": 1}]}, [2, 0, 1, 3]),
        ({"rules": [{"exclude": [TEXTS[2]], "user": str(USER)}], "user": str(USER)}, [0, 1, 3]),
        ({"rules": [{"exclude": TEXTS[2]}]}, [0, 1, 3]),
        ({"rules": [{"exclude_where": "item_id = $id", "parameters": {"id": TEXTS[2]}}]}, [0, 1, 3]),
        ({"rules": [{"exclude_where": "item_id IN $ids", "parameters": {"ids": [7, TEXTS[2]]}}]}, [1, 3]),
        ({"rules": [{"exclude_where": "item_id = ANY($ids)", "parameters": {"ids": [TEXTS[2]]}}]}, [0, 1, 3]),
        ({"rules": [{"exclude_where": "item_id > $id", "parameters": {"id": TEXTS[2]}}]}, [0, 1, 2]),
    ],
    ids=str,
)
def test_strings_are_accepted_back(application, arguments, expected_indices):
    response = application.request(
        "/diversify", {"item_ids": TEXTS, "scores": [4, 3, 2, 1], "method": "top"} | arguments
    )
    assert response.status == 200, response.text
    assert read_as_javascript(response.text)["item_ids"] == [TEXTS[index] for index in expected_indices]


@pytest.mark.parametrize(("item_id", "expected_type"), [(2**53 - 1, int), (2**53 + 1, str), (-(2**53) - 1, str)])
def test_the_type_depends_on_the_extreme_ids(empty, item_id, expected_type):
    publish_lists(empty, [1, 2, 3, item_id], 4)
    with open_application(empty) as application:
        page = application.request("/lists/home?user=4").json()
    assert [item["item_id"] for item in page["items"]] == list(map(expected_type, [1, 2, 3, item_id]))


def test_json_lines_have_strings_and_are_read_back(service, tmp_path):
    path = service.export("home", tmp_path / "home.jsonl")
    rows = [read_as_javascript(line) for line in path.read_text().splitlines()]
    expected = [*((str(USER), item_id) for item_id in TEXTS), ("5", "7")]
    assert [(row["user_id"], row["item_id"]) for row in rows] == expected
    imported = service.rerank(service.add_pool("imported", path), "top", publish=False).to_pandas()
    assert imported[["user_id", "item_id"]].astype(str).values.tolist() == list(map(list, expected))


def test_the_command_lines_json_has_strings_in_the_columns_that_need_them(service, capsys):
    query = "SELECT item_id, [item_id] AS ids, rank, score FROM current_results WHERE user_id < 0 ORDER BY rank"
    output.frame(service.sql(query), "json")
    expected = [{"item_id": text, "ids": [text], "rank": n, "score": 5 - n} for n, text in enumerate(TEXTS, 1)]
    assert read_as_javascript(capsys.readouterr().out) == expected
