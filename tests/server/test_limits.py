"""Limits on the request fields whose memory or time multiply."""

import shutil

import numpy as np
import pytest

import divsvc
from divsvc import limits as library_limits
from divsvc.server import limits
from tests.server.in_process import open_application

ITEM_COUNT = 15_000
VECTORS = np.random.default_rng(0).normal(size=(ITEM_COUNT, 4)).astype(np.float32)


@pytest.fixture(scope="module")
def application(tmp_path_factory, empty_template):
    svc = divsvc.open(shutil.copy(empty_template, tmp_path_factory.mktemp("limits") / "large.duckdb"))
    svc.load_items({"item_id": np.arange(ITEM_COUNT), "embedding": VECTORS.tolist()})
    svc.rerank(svc.add_pool("last", {"item_id": [ITEM_COUNT - 1], "score": [1.0]}), "top", name="last")
    with open_application(svc) as application:
        yield application


def post_pool(application, method, candidate_count, shown):
    pool = {"item_ids": list(range(candidate_count)), "scores": list(range(candidate_count, 0, -1))}
    shown = shown if isinstance(shown, str) else list(shown)
    return application.request("/diversify", pool | {"method": method, "k": 3, "shown": shown})


@pytest.mark.parametrize(
    ("method", "candidate_count", "shown"),
    [
        ("facility", 5_000, range(5_000, 15_000)),
        ("facility", 10, range(10, 5_001)),
        ("facility", 5_000, "last"),
        ("mmr", 5_000, range(5_000, 15_000)),
        ("topic", 10, range(10, 10_010)),
    ],
)
def test_shown_items_count_towards_the_limits(application, method, candidate_count, shown):
    response = post_pool(application, method, candidate_count, shown)
    assert response.status == 422 and "`shown`" in response.json()["error"]


@pytest.mark.parametrize(
    ("method", "candidate_count", "shown"),
    [("facility", 500, range(490, 510)), ("mmr", 5_000, range(5_000, 5_200)), ("top", 5_000, range(5_000, 15_000))],
)
def test_a_later_page_within_the_limits_is_answered(application, method, candidate_count, shown):
    item_ids = post_pool(application, method, candidate_count, shown).json()["item_ids"]
    assert len(item_ids) == 3 and not set(item_ids) & set(shown)


def test_a_shown_candidate_counts_once(application, monkeypatch):
    monkeypatch.setattr(limits, "POOL_SIZE", 50)
    assert post_pool(application, "facility", 50, range(10)).status == 200
    assert post_pool(application, "facility", 50, range(41, 51)).status == 422


@pytest.mark.parametrize("field", ["shown", "prices", "attribute", "features"])
def test_a_long_name_is_rejected(application, field):
    body = {"item_ids": [1], "scores": [1], field: "x" * (limits.NAME_CHARACTERS + 1)}
    assert application.request("/diversify", body).json()["error"].startswith(f"the length of {field}")


def test_shown_items_count_towards_the_limit_of_facility_in_python():
    size = library_limits.FACILITY_POOL_SIZE
    scores = np.arange(size, dtype=float)
    with pytest.raises(divsvc.LimitError, match="1 item of `shown`"):
        divsvc.diversify_batch([scores], [np.arange(size)], VECTORS, 3, "facility", shown=[0, size])
