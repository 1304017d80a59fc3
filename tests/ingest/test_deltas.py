"""Upserts of items and appends of ratings, against a plain model and in their corners."""

import random
from collections import Counter
from datetime import datetime

import pandas as pd
import pytest

import divsvc
from divsvc.storage import appends, attributes
from tests.support import cli, contents

CATALOGUE = {
    "sku": ["a", "b", "c", "d"],
    "title": ["Kettle (2001)", "Lamp (2002)", "Rug (2003)", "Vase"],
    "genres": ["Home, Light", "Light", "Home", "Toys, Games & Puzzles"],
    "category": ["k", "l", "r", "v"],
    "price": ["19,90", "5", "7", None],
    "stock": [1, 2, 3, 4],
    "code": ["007", "1", "2", "3"],
    "sizes": ["38;40", "40;42", "42;38", "40"],
    "released": ["31/12/2024", None, None, None],
}


@pytest.fixture
def shop(empty):
    empty.load_items(CATALOGUE)
    return empty


def items(service):
    with service.database.read() as session:
        table = attributes.typed_items(session, attributes.attribute_types(session))
    return {row.pop("item_id"): row for row in table.to_pylist()}


def ratings(service):
    query = """
        SELECT coalesce(user_key, user_id::TEXT), coalesce(item_key, item_id::TEXT), rating, rated_at
        FROM ratings JOIN items USING (item_id) LEFT JOIN users USING (user_id)
    """
    with service.database.read() as session:
        rows = session.rows(query)
    found = {(user, item): (rating, time) for user, item, rating, time in rows}
    assert len(found) == len(rows)
    return found


CELLS = {
    "title": ["Kettle", "Lamp", "Rug"],
    "year": [1999, 2005],
    "genres": [["x"], ["x", "y"], ["z"]],
    "price": [1, 2.5, 30],
    "tags": [["p", "q"], ["q", "r"]],
}


@pytest.mark.parametrize("seed", range(4))
def test_upserts_match_a_dict_of_items(empty, seed):
    rng = random.Random(seed)
    ids = [f"k{number}" if seed % 2 else number for number in range(12)]
    model = {}
    for step in range(10):
        names = rng.sample(list(CELLS), rng.randint(1, 3)) if step else list(CELLS)
        keeps = rng.random() < 0.3
        batch = {
            item: {name: rng.choice(CELLS[name] + [None] * (step > 0)) for name in names}
            for item in rng.sample(ids, rng.randint(1, 5))
        }
        counts = Counter()
        for item, cells in batch.items():
            old = model.get(item)
            given = {name: cell for name, cell in cells.items() if cell is not None or not keeps}
            model[item] = (old or dict.fromkeys(CELLS)) | given
            counts["added" if old is None else "unchanged" if old == model[item] else "changed"] += 1
        table = {"item_id": list(batch), **{name: [cells[name] for cells in batch.values()] for name in names}}
        result = empty.upsert_items(table, on_empty="keep" if keeps else "clear")
        assert Counter(added=result.added, changed=result.changed, unchanged=result.unchanged) == counts
        assert items(empty) == {item: cells | {"genres": cells["genres"] or []} for item, cells in model.items()}
    assert empty.upsert_items(table, on_empty="keep" if keeps else "clear").data_version == result.data_version
    assert len(empty.features().to_pandas()) == len(model)


@pytest.mark.parametrize("aggregate", ["last", "count", "sum"])
@pytest.mark.parametrize("ids", [list(range(6)), list("abcdef")])
def test_appends_match_a_log_of_events(empty, aggregate, ids):
    rng = random.Random(f"{aggregate}{ids}")
    empty.load_items({"id": ids[:5]})
    minutes = rng.sample(range(60), 60)
    log = []
    sent = []
    for _ in range(8):
        is_repeat = bool(sent) and rng.random() < 0.3
        if is_repeat:
            events = rng.choice(sent)
        else:
            pairs = [(rng.choice(ids[:4]), rng.choice(ids)) for _ in range(7)]
            events = [(*pair, rng.randint(1, 9) / 2, datetime(2026, 1, 1, 9, minutes.pop())) for pair in pairs]
            sent.append(events)
            log += [(str(user), str(item), *rest) for user, item, *rest in events if item != ids[5]]
        before = ratings(empty)
        frame = pd.DataFrame(rng.sample(events, len(events)), columns=["user", "item", "rating", "rated_at"])
        result = empty.append_ratings(frame, aggregate, on_unknown="drop")
        expected = {}
        for user, item, rating, time in sorted(log, key=lambda event: event[3]):
            so_far = expected.get((user, item), (0, None))[0]
            expected[user, item] = ({"last": rating, "count": so_far + 1, "sum": so_far + rating}[aggregate], time)
        assert ratings(empty) == expected
        assert result.is_repeat == is_repeat
        assert result.added == len(expected) - len(before)
        assert result.changed == sum(expected[pair] != stored for pair, stored in before.items())
        assert result.added + result.changed + result.unchanged + result.merged + sum(result.dropped.values()) == 7
    totals = Counter()
    for (_, item), (rating, _) in expected.items():
        totals[item] += rating
    popular = empty.pool("popular").to_pandas()
    own_ids = popular.get("item_key", popular["item_id"]).astype(str)
    assert dict(zip(own_ids, popular["score"], strict=True)) == totals


def test_the_newest_ratings_are_put_in_order_of_user(empty, monkeypatch):
    monkeypatch.setattr(appends, "ROW_GROUP", 5)
    monkeypatch.setattr(appends, "MOST_MIXED_GROUPS", 3)
    empty.load_items({"id": range(4)})
    for item in range(3):
        empty.append_ratings({"user": range(5), "item": [item] * 5}, "count")
    empty.append_ratings({"user": [4], "item": [2]})
    stored = (
        empty.sql("SELECT user_id, item_id, rating FROM divsvc_internal.ratings ORDER BY rowid").to_numpy().tolist()
    )
    assert stored == [[user, item, 2 if (user, item) == (4, 2) else 1] for user in range(5) for item in range(3)]


def test_a_few_rows_are_read_as_the_catalogue_was(shop):
    shop.upsert_items(
        {
            "sku": ["e", "f", "g"],
            "title": ["Cup (1999)", "Mug", "Jug"],
            "genres": ["Bath, Towels", "Toys, Games & Puzzles", "Pens, Ink & Paper"],
            "Price": ["1,250", "2", "3"],
            "code": ["12", "13", "14"],
            "sizes": ["44;46", None, None],
            "released": ["01/02/2025", None, None],
        }
    )
    shop.upsert_items({"sku": ["e"], "category": ["c"]})
    stored = items(shop)
    assert stored["e"] == {
        "title": "Cup (1999)",
        "year": 1999,
        "genres": ["Bath", "Towels"],
        "category": "c",
        "code": "12",
        "price": 1.25,
        "released": datetime(2025, 2, 1).date(),
        "sizes": [44, 46],
        "stock": None,
    }
    assert [stored[item]["genres"] for item in "fg"] == [["Toys, Games & Puzzles"], ["Pens, Ink & Paper"]]


def test_commas_that_the_catalogue_kept_are_kept(empty):
    empty.load_items({"id": [1, 2, 3], "author": ["Smith, John", "Doe, Jane", "Roe, Ann"], "tag": ["a", "b", "c"]})
    empty.upsert_items({"id": [4, 5], "author": ["Lee, Kim", "Kim, Lee"], "tag": ["[REC]", None]})
    assert (items(empty)[4]["author"], items(empty)[4]["tag"]) == ("Lee, Kim", "[REC]")


def test_a_stored_type_widens_and_is_never_lost(shop):
    assert "was integer, and is now number" in repr(shop.upsert_items({"sku": ["a"], "stock": [1.5]}))
    before = contents(shop.database.path)
    for cell, problem in [("call us", "is not a number"), ("1.250", "is ambiguous"), (True, "is not a number")]:
        with pytest.raises(divsvc.DataError, match=f"row 1: price .* {problem}"):
            shop.upsert_items({"sku": ["new"], "price": [cell]})
    assert contents(shop.database.path) == before
    assert "'K' and 'k'" in repr(shop.upsert_items({"sku": ["b"], "category": ["K"]}))


def test_only_what_features_read_makes_a_version(shop):
    assert shop.upsert_items({"sku": ["a"], "price": [3]}).feature_sets == []
    shop.load_items({name: cells[:3] for name, cells in CATALOGUE.items()} | {"stock": [9, 9, 9]}, update=True)
    restored = shop.upsert_items({"sku": ["d"]})
    assert (restored.restored, restored.items, shop.features().version) == (1, 4, 1)
    assert shop.upsert_items({"sku": ["a", "e"], "genres": ["Light", "Home"]}).feature_sets == ["default:2"]
    assert shop.sql("SELECT count(*) AS n FROM item_features WHERE feature_set_id = 2")["n"][0] == 2
    shop.load_items(CATALOGUE, update=True)
    assert shop.features().version == 3


def test_a_load_that_retires_an_item_fills_up_the_published_lists(abcd):
    abcd.rerank("abcd", "top", k=2, name="home")
    loaded = abcd.load_items({"item_id": list("BCD")}, update=True)
    assert "made again" in repr(loaded)
    assert abcd.sql("SELECT item_key FROM current_results ORDER BY rank")["item_key"].tolist() == ["B", "C"]


def test_embeddings(abcd):
    with pytest.raises(divsvc.DataError, match="2 dimensions, and the stored ones have 3"):
        abcd.upsert_items({"item_id": ["E"], "embedding": [[1, 0]]})
    result = abcd.upsert_items({"item_id": list("ABEF"), "embedding": [None, [0, 1, 0], [0, 0, 1], None]})
    assert (result.added, result.changed, result.unchanged) == (2, 1, 1)
    assert "No embedding for 1 item" in repr(result)
    vectors = abcd.features().to_pandas().set_index("item_key")["vector"]
    assert [list(vectors[item]) for item in "ABE"] == [[1, 0, 0], [0, 1, 0], [0, 0, 1]]


def test_a_batch_is_known_in_any_format_and_by_its_name(shop, tmp_path):
    day = pd.DataFrame({"user": ["u", "u", "v"], "sku": ["a", "a", "new"], "rating": [0.1, 0.4, 1]})
    first = shop.append_ratings(day, "sum", batch="monday", on_unknown="drop")
    assert first.dropped == {"unknown item": 1}
    shop.upsert_items({"sku": ["new"]})
    day[::-1].to_csv(tmp_path / "day.csv", sep=";", decimal=",", index=False)
    day.astype({"rating": "float32"}).to_parquet(tmp_path / "day.parquet")
    assert shop.append_ratings(tmp_path / "day.csv").is_repeat
    assert shop.append_ratings(tmp_path / "day.parquet", batch="monday").is_repeat
    with pytest.raises(divsvc.DataError, match="'monday' was already appended"):
        shop.append_ratings(day[:1], batch="monday")
    shop.append_ratings(day, "sum", batch="tuesday")
    assert ratings(shop) == {("u", "a"): (1, None), ("v", "new"): (1, None)}
    shop.load_ratings(day[2:], update=True)
    assert not shop.append_ratings(day, "sum").is_repeat


def test_what_would_spoil_the_ratings_is_refused(shop):
    shop.load_ratings({"user": [1, 1], "sku": ["a", "new"], "rating": [4, 5]}, on_unknown="drop")
    before = contents(shop.database.path)
    for table, aggregate, problem in [
        ({"user": [1], "sku": ["new"], "rating": [1]}, "last", "1 unknown item"),
        ({"user": [1], "sku": ["a"]}, "last", "has no ratings, and the stored rows have"),
        ({"user": [1], "sku": ["a"]}, "sum", "adds up ratings"),
        ({"user": [1, 1], "sku": ["a", "a"], "rating": [1, 2]}, "last", "no time says which is the last"),
        ({"user": [1, 1], "sku": ["a", "b"], "rating": [1, None]}, "sum", "missing rating"),
        ({"user": ["ann"], "sku": ["a"], "rating": [1]}, "last", "ids here are integers"),
    ]:
        with pytest.raises(divsvc.DataError, match=problem):
            shop.append_ratings(table, aggregate)
    assert contents(shop.database.path) == before


def test_a_spreadsheets_total_is_no_item(shop, tmp_path):
    (tmp_path / "items.csv").write_text("sku,title,stock\na,Kettle,1\nb,Lamp,2\nTotal,,3\n")
    with pytest.raises(divsvc.DataError, match="line 4: 'Total' looks like a row of totals"):
        shop.upsert_items(tmp_path / "items.csv")


def test_a_day_without_news_changes_nothing(shop, tmp_path):
    (tmp_path / "items.csv").write_text("sku,title,genres,price,embedding\n")
    (tmp_path / "events.csv").write_text("user,sku\n")
    before = contents(shop.database.path)
    assert shop.upsert_items(tmp_path / "items.csv").added == 0
    assert shop.append_ratings(tmp_path / "events.csv").added == 0
    assert contents(shop.database.path) == before


def test_real_ratings_appended_by_year_are_those_loaded_whole(empty, movielens):
    empty.load_items(movielens / "movies.csv")
    events = pd.read_csv(movielens / "ratings.csv")
    for _, part in events.groupby(events["timestamp"] // 10**8):
        empty.append_ratings(part)
    assert not empty.load_ratings(movielens / "ratings.csv").changed


def test_the_commands(shop, tmp_path):
    (tmp_path / "items.csv").write_text("nr,label\ne,Cup\n")
    (tmp_path / "events.csv").write_text("who,nr\n1,e\n1,e\n")
    db = ["--db", shop.database.path]
    cli("upsert-items", tmp_path / "items.csv", "--columns", "item_id=nr", "--columns", "title=label", *db)
    cli("append-ratings", tmp_path / "events.csv", "--aggregate", "count", "--columns", "user_id=who,item_id=nr", *db)
    assert items(shop)["e"]["title"] == "Cup"
    assert ratings(shop) == {("1", "e"): (2, None)}
