"""A newcomer's slips get a note or an error that says what happened, and a remedy that works."""

import json

import numpy as np
import pytest

import divsvc
from tests.doors import REQUESTS, K, RawInputs, own_method
from tests.support import cli, lists

OLD_ONLY = {"exclude_where": "year > 2000"}
CAP = {"at_most": 1, "per": "brand"}


@pytest.fixture
def hourly(svc):
    scores = svc.pool("personal").to_pandas().query("user_id <= 3")
    svc.add_pool("hourly", scores[["user_id", "item_id", "score"]])
    return svc


def test_a_merge_without_rules_names_those_of_the_served_lists(hourly):
    def merge(pool="hourly", **options):
        return hourly.rerank(pool, "top", name="home", merge=True, **options)

    hourly.rerank("personal", "top", name="home", rules=[OLD_ONLY])
    bare = merge()
    (note,) = bare.notes
    assert "year > 2000" in note and "home:1" in note and "rules=[]" in note
    assert "rules" not in bare.params
    assert merge(rules=[{"at_most": 9, "per": "year"}]).notes == []
    assert "'at_most': 9" in merge().notes[0]
    assert merge(rules=[]).notes == []
    (note,) = merge().notes  # most lists are still the first run's, and none is under the cap
    assert "year > 2000" in note and "at_most" not in note

    rows = bare.to_pandas().query("run_id == @bare.id").drop(columns="run_id")
    assert "year > 2000" in hourly.add_run("home", rows, {"method": "top"}, merge=True).notes[0]
    assert hourly.add_run("home", rows, {"method": "top", "rules": []}, merge=True).notes == []

    command = ("rerank", "--pool", "hourly", "--method", "top", "--name", "home", "--merge")
    assert "year > 2000" in cli(*command, "--db", hourly.database.path).stdout
    assert "year > 2000" not in cli(*command, "--rules", "[]", "--db", hourly.database.path).stdout
    merge("personal", rules=[])
    assert merge().notes == []


def test_a_merge_of_lists_from_elsewhere_says_that_limits_were_not_counted(hourly):
    rows = hourly.rerank("hourly", "top").to_pandas().drop(columns="run_id")
    hourly.rerank("personal", "top", name="home", exposure=[{"at_most": 50, "per": "item"}])
    (note,) = hourly.add_run("home", rows, {"method": "top"}, merge=True).notes
    assert "Limits on exposure may not hold" in note


def test_a_merge_into_nothing_says_so(hourly):
    hourly.rerank("personal", "top", name="home")
    (note,) = hourly.rerank("hourly", "top", name="hoem", merge=True).notes
    assert "only for this run's 3 users" in note and "did you mean 'home'?" in note
    (note,) = hourly.rerank("hourly", "top", merge=True).notes
    assert "'hourly-top'" in note and "did you mean" not in note
    assert hourly.rerank("hourly", "top", name="fresh").notes == []


def test_a_refusal_offers_a_merge_first_where_that_helps(hourly):
    hourly.rerank("personal", "top", name="home")
    merge_first = r"57 users.*merge=True \(--merge\).*replace=True"
    with pytest.raises(divsvc.OptionError, match=merge_first):
        hourly.rerank("hourly", "top", name="home")
    with pytest.raises(divsvc.OptionError, match=merge_first):
        hourly.publish(hourly.rerank("hourly", "top", name="home", publish=False))
    assert hourly.rerank("hourly", "top", name="home", merge=True).lists == 60

    hourly.rerank("popular", "top", name="all")
    emptied = [{"exclude": list(range(1, 201)), "user": 1}]
    for pool, name, rules in (("personal", "home", emptied), ("hourly", "all", None)):
        with pytest.raises(divsvc.OptionError, match="replace=True") as refusal:
            hourly.rerank(pool, "top", name=name, rules=rules)
        assert "merge" not in str(refusal.value)


@pytest.fixture(scope="module")
def raw():
    return RawInputs()


@pytest.fixture(scope="module")
def shop(raw, tmp_path_factory):
    return raw.loaded(tmp_path_factory.mktemp("shop") / "shop.duckdb")


@pytest.fixture(params=["stored", "live", "frame", "one pool", "batch"])
def door(request, raw, shop):
    """A call that takes rules."""
    return {
        "stored": lambda rules: shop.rerank("raw", "top", rules=rules, publish=False),
        "live": lambda rules: shop.diversify(raw.keys, np.arange(len(raw.keys)), method="top", rules=rules),
        "frame": lambda rules: divsvc.diversify_frame(raw.scores, raw.items, method="top", rules=rules),
        "one pool": lambda rules: divsvc.diversify(raw.for_one_pool(0), method="top", rules=rules, **raw.catalogue()),
        "batch": lambda rules: divsvc.diversify_batch(*raw.matrices(), method="top", rules=rules, **raw.catalogue()),
    }[request.param]


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"at_least": 1, "where": "'comedy' IN genres"}, r"No item meets the condition.*did you mean 'Comedy'\? With"),
        ({"position": 2, "where": "price > 1000"}, r"No item meets the condition of rule 1 \(.*\)\. With"),
        ({"at_least": 1, "genre": "Comdy"}, r"No item counts towards.*did you mean 'Comedy'\? With"),
    ],
)
def test_a_demand_that_no_item_meets_is_named_once(door, rule, words):
    with pytest.raises(divsvc.InfeasibleError, match=words) as error:
        door([rule])
    assert str(error.value).count("No item") == 1 and "--on-infeasible relax" in str(error.value)


def test_a_demand_that_too_few_items_meet_does_not_blame_the_catalogue(door):
    with pytest.raises(divsvc.InfeasibleError) as error:
        door([{"at_least": 9, "where": "price < 2"}])
    assert "No item" not in str(error.value)


@pytest.mark.parametrize(
    ("condition", "parameters", "ending"),
    [
        ("'war' IN genres", {}, "; did you mean 'War'?"),
        ("'War' IN GENRES AND 'B' IN brand", {}, "; did you mean 'b'?"),
        ("list_has_any(genres, $these)", {"these": ["CRIME", "Opera"]}, "; did you mean 'Crime'?"),
        ("item_id = $one", {"one": "K7"}, "; did you mean 'k7'?"),
        ("'War' IN genres AND price > 1000", {}, ")."),
        ("'war' IN brand", {}, ")."),
    ],
)
def test_a_condition_in_the_wrong_case_gets_the_close_value(shop, condition, parameters, ending):
    rule = {"exclude_where": condition, "parameters": parameters}
    (note,) = shop.diversify(["k1"], [1], method="top", rules=[rule]).notes
    assert note.startswith("No item meets") and note.endswith(ending)


def test_a_limit_on_exposure_in_the_wrong_case_gets_the_close_value(shop):
    run = shop.rerank("raw", "top", exposure=[{"at_most": 3, "where": "'war' IN genres"}], publish=False)
    assert "did you mean 'War'?" in run.notes[0]


def test_rules_as_json_text(door):
    for text in ('[{"at_least": 1, "genre": "Opera"}]', ' {"at_least": 1, "genre": "Opera"}'):
        with pytest.raises(divsvc.InfeasibleError, match="Opera"):
            door(text)
    with pytest.raises(divsvc.DataError, match=r"rules \[\{at_most: 1\}\] is not valid JSON"):
        door("[{at_most: 1}]")


def test_the_command_line_takes_rules_as_text_or_as_a_file_of_any_name(shop, tmp_path):
    rules = [CAP, {"exclude": "gone.csv"}]
    (tmp_path / "gone.csv").write_text("item_id\nk7\n")
    (tmp_path / "[new].json").write_text(json.dumps(rules))
    expected = lists(shop.rerank("raw", "top", k=3, rules=[CAP, {"exclude": ["k7"]}], publish=False).to_pandas())
    for given in (json.dumps(rules), "[new].json"):
        command = ("rerank", "--pool", "raw", "--method", "top", "--k", 3, "--name", "typed", "--rules", given)
        cli(*command, "--db", shop.database.path, cwd=tmp_path)
        assert lists(shop.run("typed").to_pandas()) == expected


@pytest.mark.usefixtures(own_method.__name__)
@pytest.mark.parametrize("name", REQUESTS)
def test_dropping_unknown_candidates_gives_the_list_of_the_known_ones(raw, shop, name):
    known = raw.keys[:30].tolist()
    scores = np.random.default_rng(0).random(30)
    item_ids = ["new", *known[:9], "new", "other", *known[9:]]
    all_scores = np.insert(scores, [0, 9, 9], [50, -50, 0.5])
    untouched = all_scores.copy()
    expected = shop.diversify(known, scores, K, user=3, **REQUESTS[name])
    picked = shop.diversify(item_ids, all_scores, K, user=3, on_unknown="drop", **REQUESTS[name])
    assert picked.item_ids.tolist() == expected.item_ids.tolist()
    assert picked.scores.tolist() == expected.scores.tolist()
    assert picked.indices.tolist() == [index + (1 if index < 9 else 3) for index in expected.indices]
    assert "3 unknown items" in picked.notes[0] and picked.notes[1:] == list(expected.notes)
    assert np.array_equal(all_scores, untouched)


def test_unknown_candidates_are_an_error_by_default(svc):
    with pytest.raises(divsvc.NotFoundError, match=r"99999999.*on_unknown='drop'"):
        svc.diversify([99999999, 1], [0.9, 0.8])
    picked = svc.diversify([99999999, 1], [0.9, 0.8], on_unknown="drop")
    assert picked.indices.tolist() == [1] and "99999999" in picked.notes[0]
    assert not svc.diversify([-1, 1], [-np.inf, 0.8], on_unknown="drop").notes
    assert len(svc.diversify([99999999], [0.9], on_unknown="drop").item_ids) == 0
    with pytest.raises(divsvc.DataError, match="twice"):
        svc.diversify([99999999, 1, 1], [0.9, 0.8, 0.7], on_unknown="drop")
    with pytest.raises(divsvc.OptionError, match="did you mean 'drop'"):
        svc.diversify([1], [0.9], on_unknown="dropp")


def test_dropping_a_name_of_another_kind_names_the_kind(svc):
    with pytest.raises(divsvc.NotFoundError, match=r"no run named 'personal'.*kind='pool' \(--kind pool\)"):
        svc.drop("personal")
    with pytest.raises(divsvc.NotFoundError, match=r"no run named 'nothing'$"):
        svc.drop("nothing")


def test_a_missing_database_names_both_commands_that_make_one(tmp_path):
    error = cli("show", "home", "--db", tmp_path / "none.duckdb", check=False).stderr
    assert "`divsvc load`" in error and "`divsvc load-items`" in error
