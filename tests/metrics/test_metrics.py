"""Stored figures against plain formulae, trec_eval and ndeval."""

import os
from pathlib import Path

import ir_measures
import numpy as np
import pandas as pd
import pyndeval
import pytest
from ir_measures import RR, P, R, nDCG
from scipy import stats

from divsvc.metrics.registry import gini
from tests import slow
from tests.support import lists


def test_list_metrics_against_plain_formulae(svc):
    run = svc.rerank("personal", "mmr", 0.7, score_scale="rank", rules=[{"exclude": list(range(1, 200, 3))}])
    result = svc.evaluate(run)
    items = svc.features().to_pandas().set_index("item_id")
    genres = items["genres"].str.join("|").str.get_dummies()
    pools = svc.sql("FROM candidates WHERE pool_id = 2 AND item_id % 3 <> 1 ORDER BY user_id, pool_rank")
    rated = svc.sql("FROM ratings")
    shown = run.to_pandas()
    raters = rated.groupby("item_id").size() / rated["user_id"].nunique()
    for row in result.per_user().itertuples():
        pool = pools[pools["user_id"] == row.user_id]
        listed = lists(shown)[row.user_id]
        picks = [pool["item_id"].tolist().index(item) for item in listed]
        apart = slow.distances(slow.similarities(np.stack(items["vector"][pool["item_id"]]))[0], picks)
        q, p = (slow.spread(genres.loc[ids].to_numpy()).mean(axis=0) for ids in (listed, lists(rated)[row.user_id]))
        expected = [
            slow.score_kept(slow.relevance(pool["score"]), picks), np.mean(np.array(picks) < 10),
            np.mean(apart), min(apart),
            (q > 0).sum(), stats.entropy(q, base=2), slow.divergence(p, q), -np.log2(raters[listed]).mean(),
        ]  # fmt: skip
        assert list(row[3:11]) == pytest.approx(expected, abs=1e-5)
    counts = shown["item_id"].value_counts().reindex(items.index, fill_value=0).to_numpy()
    assert result["catalogue_coverage"] == (counts > 0).mean()
    assert result["gini"] == pytest.approx(np.abs(counts[:, None] - counts).mean() / (2 * counts.mean()))
    assert result["ild"] == pytest.approx(result.per_user()["ild"].mean()) == svc.sql("FROM run_metrics")["ild"][0]
    assert result["ndcg"] is None and "split" in result.notes[0]


@pytest.mark.parametrize("personal", [True, False])
def test_accuracy_against_trec_eval_and_ndeval(real, personal):
    run = real.rerank("trial" if personal else real.build_pool("all", split="holdout"), "xquad")
    found = real.evaluate(run, min_rating=3).per_user().set_index("user_id")
    truth = real.sql("FROM split_ratings JOIN items USING (item_id) WHERE part = 'test' AND rating >= 3")
    shown = run.to_pandas()
    shown = (
        shown if personal else shown.drop(columns="user_id").merge(truth[["user_id"]].drop_duplicates(), how="cross")
    )
    validation = real.stored_split().to_pandas("validation")[["user_id", "item_id"]]
    shown = shown.merge(validation, how="left", indicator=True).query("_merge == 'left_only'")
    cutoffs = shown.groupby("user_id")["rank"].transform("size")
    assert cutoffs.nunique() > 3
    compared_count = 0
    for cutoff, rows in shown.groupby(cutoffs):
        relevant = list(truth[truth["user_id"].isin(rows["user_id"])].itertuples())
        ranking = [ir_measures.ScoredDoc(str(r.user_id), f"{r.item_id:07}", -r.rank) for r in rows.itertuples()]
        qrels = [ir_measures.Qrel(str(r.user_id), f"{r.item_id:07}", 1) for r in relevant]
        names = {nDCG @ cutoff: "ndcg", P @ cutoff: "precision", R @ cutoff: "recall", RR: "mrr"}
        for one in ir_measures.iter_calc(names, qrels, ranking):
            assert found[names[one.measure]][int(one.query_id)] == pytest.approx(one.value)
            compared_count += 1
        names = {
            f"alpha-nDCG@{cutoff}": "alpha_ndcg",
            f"ERR-IA@{cutoff}": "err_ia",
            f"strec@{cutoff}": "subtopic_recall",
        }
        subtopics = [pyndeval.SubtopicQrel(str(r.user_id), g, f"{r.item_id:07}", 1) for r in relevant for g in r.genres]
        for user, values in pyndeval.ndeval(subtopics, sorted(ranking), measures=list(names)).items():
            expected = [values[name] for name in names]
            assert found.loc[int(user), list(names.values())].tolist() == pytest.approx(expected, abs=1e-6)
            compared_count += 3
    assert compared_count == 7 * found["ndcg"].count() > 3500


def test_undefined_metrics_are_null(abcd):
    abcd.evaluate(abcd.rerank("abcd", k=1))
    row = abcd.sql("FROM list_metrics").iloc[0]
    assert row[["ild", "ilmd", "novelty", "ndcg"]].isna().all() and row["score_kept"] == 1
    assert np.isnan(gini(np.zeros(3)))


def test_near_duplicates_and_popularity_against_plain_formulae(real):
    run = real.rerank("personal", "top")
    found = real.evaluate(run).per_user().set_index("user_id")
    items = real.features().to_pandas().set_index("item_id")
    units = np.stack(items["vector"]).astype(float)
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    mean = ((units @ units.sum(axis=0)).sum() - len(units)) / len(units) / (len(units) - 1)
    spaced = units[::3]
    deviation = (spaced @ spaced.T)[np.triu_indices(len(spaced), 1)].std()
    threshold = mean + np.clip(4.5 * deviation, 0.5 * (1 - mean), 0.75 * (1 - mean))
    raters = real.sql("FROM ratings").groupby("item_id").size()
    most_in_tail = max(count for count in set(raters) if raters[raters <= count].sum() <= 0.2 * raters.sum())
    for user, listed in lists(run.to_pandas()).items():
        vectors = units[items.index.get_indexer(listed)]
        alike = (vectors @ vectors.T)[np.triu_indices(10, 1)]
        assert found["near_duplicates"][user] == (alike >= threshold).sum()
        assert found["mean_popularity"][user] == pytest.approx(raters[listed].mean())
    some = raters.sample(200, random_state=0)
    tail = real.evaluate({"item": some.index, "rank": range(200)})["tail_share"]
    assert 0 < tail == pytest.approx((some <= most_in_tail).mean())


def test_near_duplicates_are_mostly_films_of_one_series(real):
    folder = os.environ.get("DIVSVC_FILM_COLLECTIONS") or pytest.skip("set DIVSVC_FILM_COLLECTIONS")
    series = pd.read_csv(Path(folder) / "collections.csv").set_index("movieId")["collection"]
    run = real.rerank("personal", "top")
    repeats = {
        user for user, items in lists(run.to_pandas()).items() if series.reindex(items).dropna().duplicated().any()
    }
    flagged = set(real.evaluate(run).per_user().query("near_duplicates > 0")["user_id"])
    assert len(repeats & flagged) > 0.75 * max(len(repeats), len(flagged))


@pytest.mark.parametrize("common", [0, 3, 10])
def test_near_duplicates_do_not_depend_on_where_similarities_lie(empty, common):
    """With a large part in common, as text models give, every pair is above 0.85."""
    own = np.random.default_rng(0).normal(size=(200, 128)) / np.sqrt(128)
    own[1] = 0.65 * own[0] + 0.76 * own[1]
    empty.load_items({"item_id": range(200), "embedding": np.c_[own, np.full(200, common)].tolist()})
    assert empty.evaluate({"item": range(30), "rank": range(30)})["near_duplicates"] == 1
