"""A diff compares what was served, and a run that is not stored is an error."""

import pytest

import divsvc


def test_one_name_is_compared_with_the_version_served_before(abcd):
    abcd.rerank("abcd", "top", k=2, name="home")
    draft = abcd.rerank("abcd", "mmr", 0.9, k=2, name="home", publish=False)
    abcd.rerank("abcd", "top", k=2, name="home")
    assert abcd.diff("home").empty and abcd.diff("home:3").empty
    assert abcd.diff(draft).equals(abcd.diff("home:1", draft)) and len(abcd.diff(draft)) == 2
    abcd.publish("home", version=2)
    abcd.publish("home", version=1)
    assert abcd.diff("home").equals(abcd.diff("home:2", "home:1"))


@pytest.mark.parametrize(("run_id", "cause"), [(99, "no run with run_id 99"), (1, "run_id 1 was pruned")])
def test_a_missing_or_pruned_run_raises(abcd, run_id, cause):
    for method in ("top", "mmr"):
        abcd.rerank("abcd", method, k=2, name="home")
    abcd.prune(1)
    for macro in ("run_diff(2, {})", "run_diff({}, 2)", "run_genres({})", "version_rows('results', {})"):
        with pytest.raises(divsvc.DivsvcError, match=cause):
            abcd.sql(f"FROM {macro.format(run_id)}")
    with pytest.raises(divsvc.DivsvcError, match="one NULL"):
        abcd.sql("FROM run_diff(2, NULL)")
    for runs in ([2, run_id], ["home"]):
        with pytest.raises(divsvc.NotFoundError, match="pruned"):
            abcd.diff(*runs)
