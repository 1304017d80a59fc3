"""New and changed items get vectors from the stored fit, and earlier versions stay as they were."""

import numpy as np
import pyarrow as pa
import pytest

from divsvc.features import build, fits
from divsvc.features.deltas import refresh
from divsvc.features.loaded import FeatureCache
from divsvc.storage import feature_inputs


def put(svc, item_id, title=None, genres=(), year=None, embedding=None, changed=("title", "genres", "year")):
    """Write an item's row, and refresh the feature sets in the same transaction."""
    with svc.database.write() as session:
        session.run("DELETE FROM items WHERE item_id = ?", [item_id])
        row = {"item_id": item_id, "title": title, "genres": list(genres), "year": year, "retired": False}
        session.insert("items", pa.Table.from_pylist([row]))
        if embedding is not None:
            session.run("DELETE FROM item_embeddings WHERE item_id = ?", [item_id])
            session.insert("item_embeddings", pa.table({"item_id": [item_id], "vector": [embedding]}))
        return [record.label for record in refresh(session, [item_id], changed)]


def vectors(svc, name="default"):
    frame = svc.features(name).to_pandas()
    with svc.database.read() as session:
        loaded = FeatureCache().get(session, name)
    assert loaded.index.ids.tolist() == frame["item_id"].tolist()
    assert np.array_equal(loaded.vectors, np.stack(frame["vector"]))
    return dict(zip(frame["item_id"], frame["vector"], strict=True))


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.mark.parametrize(
    "options",
    [
        {"preset": "default", "weights": {"note": 1, "embedding": 1}, "components": {"embedding": 3}},
        {"preset": "classic"},
        {"preset": "embedding"},
        {"preset": "embedding", "components": 2},
    ],
)
@pytest.mark.parametrize("genres", [12, 900])
def test_an_unchanged_item_gets_its_stored_vector_from_the_stored_fit(empty, options, genres):
    random = np.random.default_rng(0)
    items = {
        "item_id": range(400),
        "title": [f"w{a} w{b} {c}" for a, b, c in random.integers(300, size=(400, 3))],
        "genres": [f"g{a}|g{b}" for a, b in random.integers(genres, size=(400, 2))],
        "year": [None, *random.integers(1950, 2020, 399).tolist()],
        "note": [None, None, *(f"n{a} n{b}" for a, b in random.integers(50, size=(398, 2)))],
        "embedding": [*random.normal(size=(399, 6)).tolist(), None],
    }
    empty.load_items(items)
    record = empty.build_features("mine", **options).record
    stored = vectors(empty, "mine")
    some = np.array([0, 1, 17, 250, 399])
    with empty.database.write() as session:
        fit = fits.read(session, record)
        columns = build.read_columns(session, feature_inputs.item_columns(session, some), fit.encoders, some)
        assert refresh(session, some, list(items)) == []
    assert fit.vectors(len(some), columns, {}) == pytest.approx(np.stack([stored[item] for item in some]), abs=1e-6)


def test_a_delta_stores_one_row_and_keeps_what_users_did(svc):
    before = vectors(svc)
    item = svc.sql("FROM items SEMI JOIN ratings USING (item_id) ORDER BY item_id").iloc[0]
    known = int(item["item_id"])
    rows = len(svc.sql("SELECT item_id FROM item_features"))
    assert put(svc, 10**6, item["title"], item["genres"], int(item["year"])) == ["default:2"]
    assert put(svc, known, "Another name", item["genres"], int(item["year"])) == ["default:3"]
    assert len(svc.sql("SELECT item_id FROM item_features")) == rows + 2
    after = vectors(svc)
    blocks = np.repeat(list(svc.features().blocks), list(svc.features().blocks.values()))
    from_users = np.isin(blocks, ["tags", "taste"])
    assert before[known][from_users].any()
    assert np.array_equal(after[10**6], before[known] * ~from_users)
    assert set(blocks[after[known] != before[known]]) == {"title"}
    assert all(np.array_equal(after[other], before[other]) for other in before if other != known)
    assert np.array_equal(vectors(svc, "default:2")[known], before[known])
    assert vectors(svc, "default:1").keys() == before.keys()
    assert svc.feature_sets("default")["changed_items"].fillna(0).tolist() == [0, 1, 1]


def test_only_the_sets_that_read_a_change_get_a_version(empty):
    empty.load_items({"item_id": [1, 2], "title": ["Kettle", "Lamp"], "price": [3, 4], "embedding": [[1, 0], [0, 1]]})
    empty.build_features("words", "default")
    assert put(empty, 1, "Kettle", changed=["price"]) == []
    assert put(empty, 1, "Red kettle", changed=["title"]) == ["words:2"]
    assert put(empty, 1, "Red kettle", embedding=[2.0, 1.0], changed=["embedding"]) == ["default:2"]
    assert sorted(put(empty, 1, "Red kettle", ["kitchen"], changed=["genres"])) == ["default:3", "words:3"]
    assert sorted(put(empty, 3, changed=["price"])) == ["default:4", "words:4"]
    assert {item: vector.tolist() for item, vector in vectors(empty).items()} == {1: [2, 1], 2: [0, 1], 3: [0, 0]}


def test_new_words_make_new_items_alike(empty):
    empty.load_items({"item_id": [1, 2, 3], "title": ["The kettle", "The lamp", "The novel"]})
    put(empty, 4, "The zorb blaster")
    put(empty, 5, "The zorb blaster 2")
    found = vectors(empty)
    assert cosine(found[4], found[5]) > 0.9 > 0.4 > cosine(found[4], found[1])


def test_first_titles_and_a_set_without_a_fit_are_built_anew_once(empty):
    empty.load_items({"item_id": [1, 2, 3], "genres": ["a", "b", "a"]})
    put(empty, 4, "Kettle", ["a"])
    assert list(empty.features().blocks) == ["genres", "title"]
    with empty.database.write() as session:
        session.run("DELETE FROM feature_fits")
    put(empty, 5, "Lamp", ["b"])
    put(empty, 6, "Lamp", ["a"])
    assert empty.feature_sets()["changed_items"].fillna(0).tolist() == [0, 0, 0, 1]
    assert list(vectors(empty)) == [1, 2, 3, 4, 5, 6]


def test_random_changes_give_every_version_the_cosines_of_its_own_day(empty):
    """New genres and years keep coming, and the deltas outgrow their base more than once."""
    random = np.random.default_rng(1)
    catalogue = {item: (["g0"], 2000) for item in range(4)}
    empty.load_items({"item_id": range(4), "genres": ["g0"] * 4, "year": [2000] * 4})
    history = {"default:1": dict(catalogue)}
    for step in range(30):
        item = int(random.integers(9))
        catalogue[item] = (sorted({f"g{n}" for n in random.integers(step + 1, size=2)}), 2000 + 3 * step)
        for label in put(empty, item, None, *catalogue[item]):
            history[label] = dict(catalogue)
    assert 2 < empty.feature_sets()["changed_items"].isna().sum() < 8
    for label, then in history.items():
        found = vectors(empty, label)
        assert found.keys() == then.keys()
        assert {len(vector) for vector in found.values()} == {sum(empty.features(label).blocks.values())}
        for a, (genres_a, year_a) in then.items():
            for b, (genres_b, year_b) in then.items():
                shared = len(set(genres_a) & set(genres_b)) / np.sqrt(len(genres_a) * len(genres_b))
                near = np.exp(-(((year_a - year_b) / 16) ** 2))
                assert found[a] @ found[b] == pytest.approx(shared + near / 4, abs=0.01)


def test_a_run_on_a_delta_counts_the_genres_of_all_its_items(empty):
    empty.load_items({"item_id": [1, 2], "genres": ["a", "b"]})
    put(empty, 3, genres=["c"])
    run = empty.rerank(empty.add_pool("all", {"item_id": [1, 2, 3], "score": [3, 2, 1]}))
    put(empty, 1, genres=["d"])
    assert empty.sql(f"FROM run_genres({run.id})")["genre"].tolist() == ["a", "b", "c"]


def test_prune_explain_and_similar_items_see_a_delta_whole(empty):
    empty.load_items({"item_id": [1, 2, 3], "genres": ["a", "b", "c"]})
    empty.build_features()
    put(empty, 4, genres=["a"])
    put(empty, 5, genres=["d"])
    empty.prune(keep=1)
    assert empty.feature_sets()["version"].tolist() == [2, 3, 4]
    assert list(vectors(empty)) == [1, 2, 3, 4, 5]
    assert empty.sql("FROM similar_items(4, 1)")["item_id"].tolist() == [1]
    run = empty.rerank(empty.add_pool("all", {"item_id": [1, 2, 5], "score": [3, 2, 1]}))
    assert {1, 2, 5} <= set(empty.explain(run).to_pandas()["item_id"])
    empty.build_features()
    empty.rerank("all")
    empty.prune(keep=1)
    assert empty.sql("FROM feature_deltas").empty
    assert set(empty.sql("FROM feature_fits")["feature_set_id"]) == {empty.features().id}
