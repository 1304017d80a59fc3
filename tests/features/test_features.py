import numpy as np
import pandas as pd
import pytest

import divsvc
from divsvc.ingest.simulate import simulate


def blocks_of(features):
    vectors = np.stack(features.to_pandas()["vector"])
    sizes = features.blocks
    return dict(zip(sizes, np.split(vectors, np.cumsum(list(sizes.values()))[:-1], axis=1), strict=True))


def test_classic_on_a_simulated_genome_of_the_real_width(empty, tmp_path):
    folder = simulate(tmp_path / "ml", movies=1500, users=30, ratings=600, genome_movies=1200, genome_tags=1128)
    genome = pd.read_csv(folder / "genome-scores.csv").drop(index=range(5, 50_000, 7))
    genome.to_csv(folder / "genome-scores.csv", index=False)
    empty.load(folder, preset="classic")
    features = empty.features()
    items = empty.sql("FROM items ORDER BY item_id")
    blocks = blocks_of(features)
    table = genome.pivot(index="movieId", columns="tagId", values="relevance").fillna(0).to_numpy()
    left, strengths, _ = np.linalg.svd(table - table.mean(axis=0), full_matrices=False)
    assert np.abs(blocks["tags"][:1200]) == pytest.approx(np.abs(left * strengths)[:, :50] / 3, abs=1e-5)
    assert not blocks["tags"][1200:].any()
    assert features.variance_spectrum == pytest.approx(strengths**2 / (strengths**2).sum(), abs=1e-9)
    assert blocks["year"][:, 0].tolist() == ((items["year"] - 1990) / 4).tolist()
    assert (blocks["genres"] == items["genres"].str.join("|").str.get_dummies().to_numpy()).all()
    assert list(blocks) == ["genres", "year", "tags"]


def test_default_blocks_have_their_weight_as_length(svc):
    features = svc.build_features("mine", components={"tags": 7, "taste": 5}, weights={"genres": 2})
    blocks = blocks_of(features)
    for name, weight in {"genres": 2, "year": 0.5, "tags": 1, "taste": 1, "title": 0.7}.items():
        assert set(np.linalg.norm(blocks[name].astype(float), axis=1).round(4)) <= {0, weight}
    assert (blocks["tags"].shape[1], blocks["taste"].shape[1], len(features.variance_spectrum)) == (7, 5, 60)
    assert svc.build_features("mine", components=500).blocks["tags"] == 60
    assert svc.features("mine").version == 2 and svc.features().version == 1


def test_near_years_are_alike_at_any_date_and_unknown_adds_nothing(empty):
    empty.load_items({"id": range(6), "year": [1921, 1924, 2011, 2014, 1970, None]})
    year = blocks_of(empty.features())["year"] * 2
    assert year[0] @ year[1] == pytest.approx(year[2] @ year[3], abs=0.01)
    assert year[0] @ year[1] > 0.9 and year[0] @ year[4] < 0.01 and not year[5].any()
    assert blocks_of(empty.build_features("c", "classic"))["year"][5] == 1


def test_real_films_keep_their_place_and_get_sensible_neighbours(real):
    blocks = blocks_of(real.features())
    assert len(blocks["tags"]) == 9742 and (~blocks["tags"].any(axis=1)).sum() >= 8170
    assert {1196, 1210} <= set(real.sql("FROM similar_items(260, 5)")["item_id"])
    assert 3114 in real.sql("FROM similar_items(1, 5)")["item_id"].tolist()
    tags = real.sql("SELECT item_id, lower(tag) AS tag FROM tags")
    table = pd.crosstab(tags["item_id"], tags["tag"])
    shared = table.to_numpy(float)
    vectors = blocks["tags"][real.features().to_pandas()["item_id"].searchsorted(table.index)]
    assert ((vectors @ vectors.T)[shared @ shared.T == 0] > 0.8).mean() < 0.01


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"preset": "clasic"}, "classic"),
        ({"weights": {"yeer": 1}}, "year"),
        ({"components": 0}, "components"),
        ({"preset": "embedding"}, "no embeddings"),
    ],
)
def test_bad_options_are_named(svc, options, words):
    with pytest.raises(divsvc.DivsvcError, match=words):
        svc.build_features("x", **options)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"weights": {"title": 0.7}}, "no titles"),
        ({"weights": {"year": 2}}, "no years"),
        ({"weights": {"taste": 2}}, "no ratings"),
        ({"components": 20}, "no tags"),
        ({"components": {"embedding": 2}}, "weight is 0"),
        ({"weights": {"description": 1}}, "unknown block or attribute"),
    ],
)
def test_an_option_for_a_block_that_the_data_lacks_is_refused(empty, options, words):
    empty.load_items({"id": [1, 2], "genres": ["a", "b"]})
    with pytest.raises(divsvc.DivsvcError, match=words):
        empty.build_features("x", **options)
    assert empty.build_features("x", weights={"taste": 0}).blocks == {"genres": 2}


@pytest.mark.parametrize(("genres", "worst", "typical"), [(256, 1e-6, 1e-6), (5000, 0.1, 0.07)])
def test_any_two_genres_are_about_orthogonal_in_few_dimensions(empty, genres, worst, typical):
    empty.load_items({"id": range(genres), "genres": [f"g{number}" for number in range(genres)]})
    vectors = blocks_of(empty.features())["genres"]
    errors = np.abs(vectors @ vectors.T - np.eye(genres, dtype=np.float32))
    assert vectors.shape[1] <= 256
    assert errors.max() < worst
    assert errors.mean() < typical


def test_items_with_several_of_many_genres_keep_their_cosines(empty):
    random = np.random.default_rng(0)
    cells = pd.Series(["|".join(f"g{number}" for number in row) for row in random.zipf(1.2, (1000, 3)) % 5000])
    empty.load_items({"id": cells.index, "genres": cells})
    exact = cells.str.get_dummies().to_numpy(float)
    exact = exact / np.linalg.norm(exact, axis=1, keepdims=True)
    vectors = blocks_of(empty.features())["genres"]
    assert exact.shape[1] > 2 * vectors.shape[1]
    assert np.abs(vectors @ vectors.T - exact @ exact.T).mean() < 0.05


def test_a_load_refuses_components_with_nothing_to_reduce(empty):
    with pytest.raises(divsvc.DataError, match="components"):
        empty.load_items({"id": [1, 2], "genres": ["a", "b"]}, components=8)
    assert empty.sql("FROM items").empty
