"""Embeddings for a catalogue that is already loaded."""

import numpy as np
import pandas as pd
import pytest

import divsvc
from tests.support import python


def matrix(features):
    return np.stack(features.to_pandas()["vector"]).tolist()


def test_a_table_is_matched_by_id_and_leaves_the_default_alone(abcd):
    features = abcd.build_features("other", embeddings={"sku": ["D", "A", "B"], "vector": [[4, 0], [1, 1], [2, 0]]})
    assert matrix(features) == [[1, 1], [2, 0], [0, 0], [4, 0]]
    assert "No embedding for 1 item" in str(features)
    assert abcd.features().version == 1
    assert matrix(abcd.build_features()) == matrix(abcd.features("default:1"))


def test_a_matrix_and_files_give_the_same_set(abcd, tmp_path):
    given = np.arange(8.0).reshape(4, 2)
    np.save(tmp_path / "vectors.npy", given)
    pd.DataFrame({"item_id": list("ABCD"), "emb_0": given[:, 0], "emb_1": given[:, 1]}).to_csv(tmp_path / "vectors.csv")
    for source in (given, given.tolist(), tmp_path / "vectors.npy", tmp_path / "vectors.csv"):
        assert matrix(abcd.build_features("other", embeddings=source)) == given.tolist()
    assert abcd.build_features("other", embeddings=given, components=1).blocks == {"embedding": 1}


def test_a_matrix_follows_the_order_of_text_ids_that_were_added_later(abcd):
    abcd.upsert_items({"item_id": ["AB"]})
    rows = abcd.build_features("other", embeddings=np.eye(5)).to_pandas()
    vectors = dict(zip(rows["item_id"], rows["vector"], strict=True))
    assert [vectors[item_id].argmax() for item_id in ["A", "AB", "B", "C", "D"]] == [0, 1, 2, 3, 4]
    assert rows["item_id"].is_monotonic_increasing


def test_the_commands_take_embeddings_and_list_the_sets(abcd, tmp_path):
    np.save(tmp_path / "vectors.npy", np.eye(4))
    main = "from divsvc.cli import main; main()"
    python(
        main, "features", "other", "--embeddings", tmp_path / "vectors.npy", "--db", abcd.database.path
    ).communicate()
    listing, _ = python(main, "feature-sets", "other", "--format", "csv", "--db", abcd.database.path).communicate()
    assert listing.splitlines()[1].startswith("2,other,1,embedding,4,embedding,")


def test_a_set_made_again_for_a_split_keeps_the_given_embeddings(svc):
    given = np.random.default_rng(0).normal(size=(200, 5))
    svc.build_features("mixed", "default", weights={"embedding": 2}, embeddings=given)
    svc.rerank("trial", features="mixed")
    derived = svc.features("mixed@holdout")
    blocks = np.repeat(list(derived.blocks), list(derived.blocks.values()))
    expected = 2 * given / np.linalg.norm(given, axis=1, keepdims=True)
    assert np.array(matrix(derived))[:, blocks == "embedding"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"embeddings": np.ones((3, 2))}, "4 rows"),
        ({"embeddings": np.full((4, 2), np.nan)}, "NaN"),
        ({"embeddings": "missing.npy"}, "can't be read"),
        ({"embeddings": {"item_id": ["A", "Z"], "vector": [[1], [2]]}}, "unknown item.*'Z'"),
        ({"embeddings": {"item_id": ["A", "A"], "vector": [[1], [2]]}}, "duplicate"),
        ({"embeddings": {"item_id": ["A", "B"], "vector": [[1], [2, 3]]}}, "dimensions"),
        ({"embeddings": {"item_id": ["A"], "colour": ["red"]}}, "no vectors"),
        ({"embeddings": np.eye(4), "preset": "classic"}, "no weight"),
        ({"embeddings": np.eye(4), "name": "default"}, "another name"),
    ],
)
def test_bad_embeddings_are_named_and_nothing_is_stored(abcd, options, words):
    with pytest.raises(divsvc.DivsvcError, match=words):
        abcd.build_features(**{"name": "other", **options})
    assert len(abcd.feature_sets()) == 1
