"""Every method, option and rule gives the same lists at every door, from the same raw inputs."""

import pandas as pd
import pytest

import divsvc
from divsvc.methods.rules import parsing
from tests.doors import REQUESTS, K, RawInputs, own_method
from tests.support import cli, lists

pytestmark = pytest.mark.usefixtures(own_method.__name__)

ACROSS_USERS = {
    "exposure": [{"at_most": 2, "per": "item"}, {"share_at_least": 0.3, "where": "price > 20"}],
    "spread": 0.2,
}


@pytest.fixture(scope="module")
def raw():
    return RawInputs()


@pytest.fixture(scope="module")
def service(raw, tmp_path_factory):
    return raw.loaded(tmp_path_factory.mktemp("doors") / "doors.duckdb")


@pytest.mark.parametrize("request_", REQUESTS.values(), ids=REQUESTS)
def test_each_door_gives_the_same_lists(raw, service, request_):
    run = service.rerank("raw", k=K, publish=False, **request_)
    expected = lists(run.to_pandas(), "item_key")
    assert lists(divsvc.diversify_frame(raw.scores, raw.items, K, ratings=raw.ratings, **request_)) == expected
    assert lists(service.rerank(**run.arguments(), publish=False).to_pandas(), "item_key") == expected

    user = max(expected)
    pool = raw.scores[raw.scores["user_id"] == user]
    assert (
        service.diversify(pool["item_id"], pool["score"], K, user=user, **request_).item_ids.tolist() == expected[user]
    )
    options = {name: value for name, value in request_.items() if name != "method"}
    compared = service.compare("raw", [request_["method"]], user=user, k=K, **options).rows
    assert compared[compared["method"] == request_["method"]]["item_key"].tolist() == expected[user]

    on_arrays = raw.for_arrays(request_)
    if on_arrays is not None:
        scores, rows = raw.matrices()
        batch = divsvc.diversify_batch(scores, rows, k=K, **raw.catalogue(), **on_arrays)
        assert [raw.keys[list(row)].tolist() for row in batch.items] == list(expected.values())
        if any("insert" in rule for rule in request_.get("rules", ())):
            return  # one pool's arrays have no other items
        whole_pool = raw.for_one_pool(user)
        assert (
            raw.keys[divsvc.diversify(whole_pool, k=K, **raw.catalogue(), **on_arrays).indices].tolist()
            == expected[user]
        )


@pytest.mark.parametrize("method", divsvc.METHODS)
def test_each_door_for_many_users_gives_the_same_lists_under_limits(raw, service, method):
    request = {"method": method, "diversity": 0.6, **ACROSS_USERS}
    run = service.rerank("raw", k=K, publish=False, **request)
    expected = lists(run.to_pandas(), "item_key")
    assert run.to_pandas()["item_key"].value_counts().max() <= 2
    assert lists(divsvc.diversify_frame(raw.scores, raw.items, K, ratings=raw.ratings, **request)) == expected
    on_arrays = raw.for_arrays(request)
    if on_arrays is not None:
        batch = divsvc.diversify_batch(*raw.matrices(), k=K, **raw.catalogue(), **on_arrays)
        assert [raw.keys[list(row)].tolist() for row in batch.items] == list(expected.values())


def test_the_requests_cover_every_method_and_option():
    assert {request["method"] for request in REQUESTS.values()} >= set(divsvc.METHODS)
    given = {name for request in REQUESTS.values() for name in request}
    assert given >= {name for name in divsvc.Request.__dataclass_fields__ if name not in ("k", "prices", *ACROSS_USERS)}
    keys = {key for request in REQUESTS.values() for rule in request.get("rules", ()) for key in rule}
    assert keys >= {*parsing._FORMS, "where", "first", "within", "insert", "parameters"}


def test_options_change_the_lists(service):
    def made(**request):
        return lists(service.rerank("raw", k=K, publish=False, **request).to_pandas())

    for request in REQUESTS.values():
        basics = {name: request[name] for name in ("method", "diversity")}
        assert request == basics or made(**request) != made(**basics), request


def test_tune_and_the_command_line_take_the_options(service):
    options = {"window": 2, "score_scale": "rank"}
    tuning = service.tune("raw", 0.5, metric="ild", methods=["dpp"], diversities=[0.6], k=K, **options)
    assert tuning.settings.items() >= options.items()
    flags = ["--method", "dpp", "--diversity", 0.6, "-k", K, "--window", 2, "--score-scale", "rank"]
    cli("rerank", "--pool", "raw", "--name", "typed", *flags, "--db", service.database.path)
    assert service.diff("typed", service.rerank("raw", publish=False, **tuning.settings)).empty
    with pytest.raises(divsvc.OptionError, match="belongs to dpp"):
        service.compare("raw", ["mmr"], window=2)


def test_frames_without_users_or_embeddings(empty):
    items = pd.DataFrame({"id": [3, 1, 2], "title": ["Alien 2", "Alien", "Heat"], "genres": ["a", "a", "b"]})
    scores = pd.DataFrame({"item": [1, 3, 2, 9], "distance": [0.1, 0.2, 0.9, 0.3]})
    with pytest.raises(divsvc.DataError, match="1 unknown item: item 9"):
        divsvc.diversify_frame(scores, items)
    frame = divsvc.diversify_frame(scores, items, 2, "mmr", 0.9, on_unknown="drop")
    assert frame[["rank", "item_id", "pool_rank"]].to_numpy().tolist() == [[1, 1, 1], [2, 2, 3]]
    assert "Dropped 1 row: unknown item" in frame.attrs["notes"][0]
    empty.load_items(items)
    assert empty.rerank(empty.add_pool("p", scores[:3]), "mmr", 0.9, 2).to_pandas()["item_id"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ((1, "k1", 2.0), "duplicate: item 'k1' of user 1"),
        ((1, "k2", None), "item 'k2' of user 1"),
        ((None, "k2", 1), "missing"),
    ],
)
def test_bad_rows_of_a_frame_are_named(raw, row, words):
    scores = pd.DataFrame([(1, "k1", 1.0), row], columns=["user_id", "item_id", "score"])
    with pytest.raises(divsvc.DataError, match=words):
        divsvc.diversify_frame(scores, raw.items)
