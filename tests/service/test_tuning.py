import gzip
import json
import os
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import divsvc
from divsvc.methods.registry import METHODS
from divsvc.pools import builder, chunks
from divsvc.service.tuning import budget, samples, search, sweep
from tests.evaluation.oracles import compute_ndcg
from tests.support import cli, lists

FEW = {"methods": ["mmr", "coverage"], "diversities": [0.05, 0.3, 0.6, 0.9]}


def by_metric(tuning):
    return tuning.changes.set_index("metric")


@pytest.mark.parametrize(
    ("metric", "sign"), [("ilmd", 1), ("miscalibration", -1), ("catalogue_coverage", 1), ("subtopic_recall", 1)]
)
def test_given_diversities_are_tried_exactly_and_the_best_in_budget_wins(svc, metric, sign):
    asked = {"methods": ["mmr", "calibrated"], "diversities": [0.2, 0.9]}
    tuning = svc.tune("trial", 0.1, metric=metric, loss="score_kept", **asked)
    assert svc.runs().empty
    settings = [("top", 0), *((method, diversity) for method in ("mmr", "calibrated") for diversity in (0.2, 0.9))]
    assert list(tuning.curves[["method", "diversity"]].itertuples(index=False)) == 2 * settings

    runs = [svc.rerank("trial", *setting) for setting in settings]
    measured = svc.evaluate(*runs, part="validation").to_pandas()
    np.testing.assert_allclose(tuning.curves[metric][:5], measured[metric])
    best = (sign * measured[metric][measured["score_kept"] >= 0.9]).idxmax()
    assert (tuning.method, tuning.diversity) == settings[best]
    assert tuning.fits == (best > 0)


def test_accuracy_is_reported_on_the_test_part_with_validation_items_ignored(svc):
    tuning = svc.tune("trial", 0.05, loss="score_kept", **FEW)
    plain, chosen = (
        compute_ndcg(svc.rerank("trial", **settings).to_pandas(), svc.stored_split().to_pandas())
        for settings in ({"method": "top"}, tuning.settings)
    )

    row = by_metric(tuning).loc["ndcg"]
    assert (row["plain"], row["chosen"]) == pytest.approx((np.mean(plain), np.mean(chosen)))
    assert (row["low"], row["high"]) == pytest.approx(stats.ttest_rel(chosen, plain).confidence_interval())
    assert row["worse_off"] == pytest.approx(np.mean(np.array(chosen) < np.array(plain) - 1e-9))
    assert f"{row['relative']:+.1%} (95% interval {row['relative_low']:+.1%} to" in tuning.headline


def test_a_pinned_validation_item_does_not_end_the_tuning(svc):
    held = "FROM split_ratings JOIN candidates USING (user_id, item_id) WHERE part = 'validation' AND pool_id = 3"
    pair = svc.sql(f"SELECT user_id, item_id {held} LIMIT 1")
    rules = [{"pin": pair["item_id"][0], "position": 1}]
    tuning = svc.tune("trial", 0.5, loss="score_kept", users=pair["user_id"], rules=rules, **FEW)
    assert tuning.fits


@pytest.mark.parametrize("max_loss", [0.005, 0.02, 0.07])
def test_the_budget_gets_used(svc, max_loss):
    tuning = svc.tune("personal", max_loss, metric="ild", methods=["mmr", "dpp"])
    lost = 1 - svc.evaluate(svc.rerank("personal", **tuning.settings))["score_kept"]
    assert 0.9 * max_loss < lost <= max_loss


def test_the_settings_carry_every_option_also_when_fetched_later(svc, tmp_path):
    svc.build_features("old", "classic")
    first_items = svc.sql("SELECT user_id, item_id FROM candidates WHERE pool_id = 2 AND pool_rank = 1")
    (tmp_path / "banned.csv").write_text("item_id\n5\n6\n")
    genres = svc.sql("SELECT DISTINCT genre FROM item_genres ORDER BY genre")["genre"]
    rules = [{"exclude": first_items}, {"exclude": tmp_path / "banned.csv"}, {"at_most": 3, "per": "genre"}]
    shared = {"k": 5, "features": "old", "rules": rules, "on_infeasible": "relax", "score_scale": "rank"}
    cases = {
        "ssd": {"window": 2, "recent": [7, 8]},
        "pm2": {"focus": 0.4, "target": pd.Series([3.0, 1.0], index=[genres[4], genres[1]])},
    }
    for (method, own), metric in zip(cases.items(), ("ild", "miscalibration"), strict=True):
        tuning = svc.tune("personal", 0.9, metric=metric, methods=method, diversities=0.6, **shared, **own)
        expected = lists(svc.rerank("personal", method, 0.6, **shared, **own).to_pandas())
        fetched = divsvc.open(svc.database.path).tuning("personal")
        assert tuning.fits
        assert repr(fetched) == repr(tuning)
        run = svc.rerank("personal", **fetched.settings)
        assert lists(run.to_pandas()) == expected
        assert svc.evaluate(run, features="old")[metric] == pytest.approx(by_metric(tuning)["chosen"][metric])


def test_the_settings_name_the_features_once_the_default_has_changed(svc):
    tuning = svc.tune("trial", 0.1, loss="score_kept", **FEW)
    assert "features" not in tuning.settings
    expected = lists(svc.rerank("trial", **tuning.settings).to_pandas())
    svc.build_features("default", "classic")
    assert lists(svc.rerank("trial", **svc.tuning(tuning.id).settings).to_pandas()) == expected


def test_a_users_own_method_is_tuned_like_any_other(svc):
    def gain(relevance, vectors, picked, diversity):
        return relevance - diversity * (vectors @ vectors[picked].T).max(axis=1, initial=0)

    divsvc.register_method("mine", gain)
    try:
        tuning = svc.tune("personal", methods="mine")
        assert tuning.method == "mine"
        assert svc.evaluate(svc.rerank("personal", **tuning.settings))["score_kept"] >= 0.98
    finally:
        del METHODS["mine"]
    assert "mine" in svc.tuning("personal").plot().svg()


def test_tunings_are_listed(svc):
    svc.tune("personal", **FEW)
    second = svc.tune("trial", 0.3, loss="recall", **FEW)
    assert svc.tunings()["name"].tolist() == ["personal", "trial"]
    (row,) = svc.tunings("trial").itertuples()
    assert (row.loss, row.max_loss, row.method, row.diversity) == ("recall", 0.3, second.method, second.diversity)
    assert "trial:1" in cli("tunings", "--db", svc.database.path).stdout


@pytest.mark.parametrize("loss", ["precision", "recall", "mrr", "alpha_ndcg"])
def test_any_accuracy_metric_can_be_the_budget(svc, loss):
    tuning = svc.tune("trial", 0.5, loss=loss, methods="mmr", diversities=[0.2])
    plain, chosen = tuning.curves[loss][:2]
    assert tuning.rivals["loss"][0] == pytest.approx(1 - chosen / plain)
    assert tuning.headline.count("95% interval") == 2  # of that metric, and of nDCG


def test_it_says_when_nothing_fits_or_the_data_cannot_tell(svc):
    tuning = svc.tune("trial", 0, loss="score_kept", methods="mmr", diversities=[0.9])
    assert not tuning.fits
    assert tuning.method == "top"
    assert tuning.headline.startswith("No setting")
    assert "cheapest" in tuning.headline and "95% interval" in tuning.headline
    tuning = svc.tune("personal", 1, metric="ild", methods=["mmr", "msd"], diversities=0.5, k=2)  # these then agree
    assert "can't tell mmr from msd" in tuning.notes[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"loss": "ndcg"}, "split"),
        ({"metric": "ndcg"}, "unknown metric"),
        ({"loss": "ild"}, "unknown loss"),
        ({"methods": "mmr", "window": 3}, "window"),
        ({"diversities": []}, "a diversity to try"),
        ({"min_rating": 4}, "split"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(svc, arguments, message):
    with pytest.raises(divsvc.OptionError, match=message):
        svc.tune("personal", **arguments)
    assert svc.tunings().empty


def test_it_says_first_when_the_data_is_too_thin(svc):
    assert svc.tune("popular", **FEW).headline.startswith("This pool has only one list")
    for_everyone = svc.build_pool("shared", split="holdout")
    assert svc.tune(for_everyone, **FEW).headline.startswith("This pool has only one list")
    assert svc.tune("personal", users=[3], **FEW).headline.startswith("There is only one list")
    few = svc.tune("trial", users=range(1, 13), **FEW)
    assert "too few users" in few.headline.split(".")[0]
    assert not few.fits


def test_it_says_first_when_the_model_saw_the_held_out_part(svc):
    scores = svc.sql("SELECT user_id, item_id, score FROM candidates WHERE pool_id = 2")
    leaked = svc.add_pool("leaked", scores, split="holdout")
    for loss in ("ndcg", "score_kept"):
        tuning = svc.tune(leaked, loss=loss, **FEW)
        assert tuning.headline.startswith("The plain lists' nDCG is 0")
        assert tuning.fits == (loss == "score_kept")
        assert tuning.plot().svg()


def test_the_pool_is_read_once_and_a_large_one_is_sampled(svc, monkeypatch):
    read = chunks._read
    sizes = []

    def counting(*arguments):
        chunk = read(*arguments)
        sizes.append(chunk.batch.lists)
        return chunk

    monkeypatch.setattr(chunks, "_read", counting)
    assert "sample of 20" in " ".join(svc.tune("trial", sample=20, methods="mmr").notes)
    assert sizes == [20]


@pytest.mark.parametrize("max_loss", [0.002, 0.02, 0.1])
def test_dropping_settings_early_gives_the_answer_of_trying_all(svc, monkeypatch, max_loss):
    asked = {"metric": "ilmd", "loss": "score_kept", "methods": ["mmr", "dpp", "msd", "topic", "xquad", "coverage"]}
    whole = svc.tune("trial", max_loss, **asked)
    monkeypatch.setattr(search, "FEW_USERS", 1)
    monkeypatch.setattr(search, "CURVE_LISTS", 1)
    monkeypatch.setattr(search, "FEWEST_CURVE_USERS", 20)
    screened = svc.tune("trial", max_loss, **asked)
    assert (screened.method, screened.diversity) == (whole.method, whole.diversity)
    pd.testing.assert_frame_equal(screened.changes, whole.changes)
    assert set(screened.curves["lists"]) == {20}
    assert screened.curves["method"].nunique() == 7
    assert not screened.curves.duplicated(["method", "diversity", "part"]).any()
    assert len(screened.rivals) <= 4


def test_a_pool_that_is_too_large_to_keep_gives_the_same_answer(svc, monkeypatch):
    whole = svc.tune("trial", 0.3, methods=["mmr", "calibrated"])
    monkeypatch.setattr(builder, "CHUNK_ROWS", 700)
    monkeypatch.setattr(samples, "MERGED_CANDIDATES", 1_000)
    monkeypatch.setattr(sweep, "KEPT_CANDIDATES", 2_000)
    cut = svc.build_pool("cut", "svd", split="holdout")
    assert len(cut.record.chunk_starts) > 4
    assert svc.tune(cut, 0.3, methods=["mmr", "calibrated"]).headline == whole.headline


def simulated_curve(generator, users, true_losses):
    """Each user has one hit or none. Along the curve more hits are lost, and some are found."""
    has_hit = generator.random(users) < 0.5
    moment = generator.random(users)
    is_lost = moment < 2 * true_losses[:, None]
    is_found = moment < true_losses[:, None]
    return has_hit.astype(float), np.where(has_hit, ~is_lost, is_found).astype(float)


@pytest.mark.parametrize(("users", "least_used"), [(600, 0.35), (20_000, 0.75)])
@pytest.mark.parametrize("power", [0.6, 0.75, 1.0])
def test_the_bound_keeps_simulated_losses_in_budget_and_uses_it(users, least_used, power):
    generator = np.random.default_rng(0)
    score_lost = np.geomspace(0.001, 0.1, 30)
    true_losses = 0.02 * (score_lost / 0.01) ** power
    picked = []
    for _ in range(60):
        losses = budget.accuracy_losses(*simulated_curve(generator, users, true_losses), score_lost, 0.02)
        picked.append(true_losses[losses.bound <= 0.02].max(initial=0))
    is_misled = power == 0.6 and users == 600  # the fit's shape is far off, and there is too little data to show it
    assert np.mean(np.array(picked) > 0.025) <= (0.2 if is_misled else 0.1)
    assert np.mean(picked) >= least_used * 0.02


def test_a_few_hits_that_happen_to_stay_support_nothing():
    plain = np.r_[np.ones(5), np.zeros(200)]
    losses = budget.accuracy_losses(plain, np.array([plain, plain]), np.array([0.01, 0.05]), 0.02)
    assert (losses.measured == 0).all()
    assert (losses.bound > 0.2).all()


def test_the_default_pick_removes_most_repeats_of_a_series(real):
    folder = os.environ.get("DIVSVC_FILM_COLLECTIONS")
    if not folder:
        pytest.skip("set DIVSVC_FILM_COLLECTIONS to the labels of film series")
    series = pd.read_csv(Path(folder, "collections.csv")).rename(columns={"movieId": "item_id"})

    def repeats(**settings):
        rows = real.rerank("personal", **settings).to_pandas().merge(series)
        return rows.loc[rows.duplicated(["user_id", "collection"]), "user_id"].nunique()

    assert repeats(**real.tune("personal").settings) <= repeats(method="top") / 5


@pytest.fixture
def first_release(tmp_path):
    folder = os.environ.get("DIVSVC_FORMATS")
    if not folder:
        pytest.skip("set DIVSVC_FORMATS to a folder with databases of the released formats")
    path = tmp_path / "movies.duckdb"
    path.write_bytes(gzip.decompress(Path(folder, "0001", "movies.duckdb.gz").read_bytes()))
    return path


def test_a_tuning_of_the_first_release_is_fetched_shown_and_reported(first_release, tmp_path):
    svc = divsvc.open(first_release)
    tuning = svc.tuning("trial")
    assert "No setting tried improves ILD" in repr(tuning)
    assert svc.rerank("trial", **tuning.settings).method == "top"
    page = svc.report(tmp_path / "report.html").read_text()
    assert "No setting tried improves ILD" in page
    assert "Simulated Orchard 103 II (1979)" in page
    with pytest.raises(divsvc.DataError, match="Make it again"):
        svc.tune("drawn-trial")


def test_a_setting_that_the_first_release_chose_is_reported(first_release, tmp_path):
    """In the released database nothing fits, so its answer is given one in the form that 0.1.0 wrote."""
    change = {"plain": 0.5, "chosen": 0.6, "change": 0.1, "low": 0.05, "high": 0.15, "worse_off": 0.1, "users": 400}
    rival = {"ild": 0.6, "loss": 0.01, "against_best": 0.0, "low": None, "high": None}
    chosen = {
        "fits": True,
        "settings": {"method": "mmr", "k": 10, "diversity": 0.4},
        "changes": [{"metric": "ild", **change}],
        "rivals": [{"method": "mmr", "diversity": 0.4, **rival}],
        "example": {"lists": {"columns": ["rank", "top", "mmr"], "data": [[1, "One", "One"], [2, "Two", "Three"]]}},
    }
    with duckdb.connect(first_release) as connection:
        connection.execute("UPDATE tunings SET answer = json_merge_patch(answer, ?)", [json.dumps(chosen)])
    svc = divsvc.open(first_release)
    assert svc.tuning("trial").changes["relative"].tolist() == pytest.approx([0.2])
    page = svc.report(tmp_path / "report.html").read_text()
    assert '<li class="added"><bdi>Three' in page
    assert "diversity=0.4" in page
