import html
import re

import pytest

import divsvc
from tests.support import lists

FEW = {"methods": ["mmr", "distinct", "coverage", "msd"], "diversities": [0.05, 0.3, 0.6, 0.9]}


def written(svc, tmp_path, **which):
    return svc.report(tmp_path / "report.html", **which).read_text()


def first_paragraph(page):
    return html.unescape(re.search(r"<p[^>]*>(.*?)</p>", page, re.S)[1])


def run_its_call(page, svc):
    (call,) = re.findall(r"<pre>(.*?)</pre>", page, re.S)
    return eval(html.unescape(call), {"svc": svc})


def test_it_opens_with_the_near_duplicates_and_their_cost(real, tmp_path):
    tuning = real.tune("trial", loss="score_kept", **FEW)
    plain = real.evaluate(real.rerank("trial", "top"))
    chosen = real.evaluate(real.rerank("trial", **tuning.settings))
    before, after = ((found.per_user()["near_duplicates"] > 0).sum() for found in (plain, chosen))
    assert before > after
    opening = first_paragraph(written(real, tmp_path))
    assert opening.startswith(f"Of 610 lists, {before} had near-duplicates before reranking and {after} after")
    assert f"{1 - chosen['score_kept']:.1%} of the ranker's score" in opening
    assert "(nDCG) changes by" in opening and "95% interval" in opening


def test_it_is_one_file_that_names_its_sources_and_shows_who_pays(svc, tmp_path):
    svc.tune("trial", loss="score_kept", **FEW)
    page = written(svc, tmp_path)
    for words in ("simulated", "holdout:1 (by time", "svd, in the pool trial:1", "A typical user", "most changed user"):
        assert words in page
    assert "Who is hurt" in page and "The long tail" in page
    assert page.count('src="data:image/svg+xml') == page.count("src=") == 5
    assert "<script" not in page and "href=" not in page
    assert not re.search(r"\b(None|nan|NaN)\b", re.sub(r'src="[^"]*"', "", page))


def test_the_most_changed_user_is_the_one_who_keeps_fewest_items(svc):
    tuning = svc.tune("personal", 0.1, **FEW)
    plain = lists(svc.rerank("personal", "top").to_pandas())
    chosen = lists(svc.rerank("personal", **tuning.settings).to_pandas())
    kept = {user: len(set(plain[user]) & set(chosen[user])) for user in plain}
    example = tuning.record.answer["examples"][-1]
    user = int(example["caption"].split()[-1])
    assert kept[user] == min(kept.values())
    assert [item["title"] for item in example["chosen"]] == svc.show(f"personal-{tuning.method}", user)[
        "title"
    ].tolist()
    assert sum(item["is_moved"] for item in example["chosen"]) == 10 - kept[user]


@pytest.mark.parametrize("excluded_ranks", [0, 1, 20])
def test_its_call_can_be_pasted(svc, tmp_path, excluded_ranks):
    name = "it's \"<b>\\ {{ 1 }}"
    scores = svc.sql("SELECT user_id, item_id, score, pool_rank FROM candidates WHERE pool_id = 2")
    pool = svc.add_pool(name, scores.drop(columns="pool_rank"))
    svc.build_features("o'ld", "classic")
    rules = [{"at_most": 3, "per": "genre"}]
    if excluded_ranks:
        rules.append({"exclude": scores.loc[scores["pool_rank"] <= excluded_ranks, ["user_id", "item_id"]]})
    options = {"k": 6, "features": "o'ld", "rules": rules, "on_infeasible": "relax", "window": 2}
    tuning = svc.tune(pool, 0.2, metric="ild", methods="dpp", **options)
    page = written(svc, tmp_path)
    expected = svc.rerank(pool, "dpp", tuning.diversity, **options)
    assert lists(run_its_call(page, svc).to_pandas()) == lists(expected.to_pandas())
    assert "<b>" not in page


def test_a_caution_comes_first_and_a_refusal_gives_the_plain_call(svc, tmp_path):
    svc.tune("trial", users=range(1, 13), **FEW)
    page = written(svc, tmp_path)
    assert "too few users" in first_paragraph(page).split(".")[0]
    assert run_its_call(page, svc).method == "top"


def test_the_curves_bring_out_the_chosen_method_and_its_nearest_rivals(svc):
    tuning = svc.tune("personal", 0.1, **FEW)
    (axes,) = tuning.plot().axes
    legend = [text.get_text() for text in axes.get_legend().get_texts()]
    assert legend == [*tuning.rivals["method"][:3], "other methods", "budget", "chosen"]
    lines = {line.get_label(): line for line in axes.lines}
    assert max(FEW["methods"], key=lambda method: lines[method].get_linewidth()) == tuning.method
    with pytest.raises(divsvc.OptionError, match="no values of nDCG"):
        tuning.plot(metric="ndcg")


def test_it_reports_on_the_tuning_asked_for(svc, tmp_path):
    first = svc.tune("personal", **FEW)
    svc.tune("trial", **FEW)
    assert "pool trial:1" in written(svc, tmp_path)
    assert "pool personal:1" in written(svc, tmp_path, pool="personal")
    assert "pool personal:1" in written(svc, tmp_path, tuning=first)
    with pytest.raises(divsvc.OptionError, match="not of the pool"):
        written(svc, tmp_path, tuning=first, pool="trial")


def test_without_a_tuning_it_makes_one(abcd, tmp_path):
    assert "plain list" in written(abcd, tmp_path)
    assert len(abcd.tunings()) == 1
