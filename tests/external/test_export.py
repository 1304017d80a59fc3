"""Lists in a real PostgreSQL table, checked against `svc.show` and by the server's own row versions."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import divsvc
from divsvc.external import list_table
from divsvc.storage import table_exports
from tests.support import python

ROWS = "SELECT user_id, rank, item_id, score, pool_rank, title, run_id FROM home_lists ORDER BY user_id, rank"


def export(svc, url, name="home"):
    return svc.export(name, url, table="home_lists")


def served(svc, name="home"):
    shown = svc.show(name)
    user = "user_key" if "user_key" in shown else "user_id"
    item = "item_key" if "item_key" in shown else "item_id"
    rows = shown[[user, "rank", item, "score", "pool_rank", "title", "run_id"]].astype(object)
    return sorted(rows.where(rows.notna(), None).itertuples(index=False, name=None))


def held(pg):
    return pg.execute(ROWS).fetchall()


def users_written_by(pg, change):
    """PostgreSQL stamps each row with the transaction that wrote it."""
    stamps = "SELECT DISTINCT user_id, xmin::text FROM home_lists"
    before = set(pg.execute(stamps))
    change()
    return {user for user, _ in set(pg.execute(stamps)) - before}


@pytest.fixture
def home(svc, url):
    svc.rerank("personal", "top", name="home")
    export(svc, url)
    return svc


def test_the_table_holds_the_lists_and_has_an_index_on_the_user(home, url, pg):
    assert held(pg) == served(home)
    ((index,),) = pg.execute("SELECT indexdef FROM pg_indexes WHERE tablename = 'home_lists'")
    assert index.endswith("(user_id)")
    again = export(home, url)
    assert (again.lists, again.rows, again.sent, again.removed) == (60, 600, 0, 0)


def test_only_changed_users_are_sent_and_the_table_is_always_right(home, url, pg):
    def check(expected):
        assert users_written_by(pg, lambda: export(home, url)) == expected
        assert held(pg) == served(home)

    def holders(item):
        return {row[0] for row in held(pg) if row[2] == item}

    home.rerank("personal", "mmr", name="home", users=[3, 9], merge=True)
    check({3, 9})
    home.publish("home", 1)
    check({3, 9})
    item = held(pg)[0][2]
    home.upsert_items({"item_id": [item], "title": ["Another title"]})
    check(holders(item))
    home.set_available([item], False)
    check(holders(item))
    home.prune(0)
    home.forget_users([5])
    check(set())
    assert 5 not in {row[0] for row in held(pg)}


def test_another_database_with_the_same_run_ids_replaces_the_lists(home, url, pg, simulated_template, tmp_path):
    (tmp_path / "other.duckdb").write_bytes(simulated_template.read_bytes())
    other = divsvc.open(tmp_path / "other.duckdb")
    assert other.rerank("personal", "mmr", name="home", users=range(1, 31), publish=True).id == home.run("home").id
    assert export(other, url).removed == 30
    assert held(pg) == served(other)


DRIFTS = {  # each statement, and how many lists it affects
    "DELETE FROM home_lists WHERE user_id = 2 AND rank = 4": 1,
    "DELETE FROM home_lists WHERE rank = 1 AND user_id < 9": 8,
    "INSERT INTO home_lists (user_id, rank) VALUES (NULL, 1), (777, 2)": 0,
    "INSERT INTO home_lists SELECT * FROM home_lists WHERE user_id = 2": 1,
    "DELETE FROM home_lists WHERE user_id = 2 AND rank = 4; INSERT INTO home_lists VALUES (3, 11, 1)": 2,
    "DELETE FROM home_lists WHERE user_id = 2 AND rank = 4; INSERT INTO home_lists VALUES (2, 4, 1)": 1,
    "UPDATE home_lists SET rank = 9 - rank WHERE user_id = 2 AND rank IN (4, 5)": 1,
    "UPDATE home_lists SET user_id = 5 - user_id WHERE user_id IN (2, 3) AND rank = 4": 2,
    "UPDATE home_lists SET user_id = NULL WHERE user_id = 2": 1,
    "UPDATE home_lists SET item_id = -item_id WHERE user_id = 2 AND rank = 4": 1,
    "UPDATE home_lists SET score = score * (1 + 1e-15) WHERE user_id = 2 AND rank = 4": 1,
    "UPDATE home_lists SET pool_rank = NULL WHERE user_id = 2 AND rank = 4": 1,
    "UPDATE home_lists SET title = title || ' ' WHERE user_id = 2 AND rank = 4": 1,
    "UPDATE home_lists SET run_id = 99 WHERE user_id = 2 AND rank = 4": 1,
    "UPDATE home_lists SET checksum = 0 WHERE user_id = 2 AND rank = 4": 1,
    "UPDATE home_lists SET title = title": 0,
    "TRUNCATE home_lists": 60,
}


def test_any_drift_is_undone_by_sending_only_the_affected_lists(home, url, pg, monkeypatch):
    monkeypatch.setattr(table_exports, "DIGESTED_LISTS", 25)
    query = "TABLE home_lists ORDER BY user_id, rank"
    expected = pg.execute(query).fetchall()
    for statement, list_count in DRIFTS.items():
        pg.execute(statement)
        assert export(home, url).sent == list_count, statement
        assert pg.execute(query).fetchall() == expected, statement


def test_drift_is_undone_together_with_a_merge_and_in_a_list_for_everyone(home, url, pg):
    home.rerank("personal", "mmr", name="home", users=[3], merge=True)
    pg.execute("UPDATE home_lists SET item_id = 0 WHERE user_id = 2 AND rank = 4")
    assert export(home, url).sent == 2
    assert held(pg) == served(home)
    home.rerank("popular", "top", name="all")
    assert export(home, url, "all").removed == 60
    expected = held(pg)
    pg.execute("UPDATE home_lists SET item_id = 0 WHERE rank = 4")
    assert export(home, url, "all").sent == 1
    assert held(pg) == expected


def test_digests_agree_in_another_encoding_and_under_other_settings(empty, url, pg):
    name = f"{pg.info.dbname}_latin1"
    pg.execute(f"CREATE DATABASE {name} ENCODING LATIN1 TEMPLATE template0")
    for setting in ("extra_float_digits = -5", "bytea_output = escape", "standard_conforming_strings = off"):
        pg.execute(f"ALTER DATABASE {name} SET {setting}")
    items = ["é", "b ", "c", "d", "e"]
    empty.load_items({"item_id": items, "title": ["Café", "", None, "a\\b", "ß"], "genres": list("abcde")})
    empty.add_pool("pool", {"user": ["Zoë"] * 5, "item": items, "score": [-0.0, 1.0, 1e22, 5e-324, -1 / 3]})
    empty.rerank("pool", "top", name="home")
    assert [export(empty, f"{url}_latin1").sent for _ in range(2)] == [1, 0]


def get_replica_identity(pg):
    return pg.execute("SELECT relreplident FROM pg_class WHERE relname = 'home_lists'").fetchone()[0]


@pytest.mark.parametrize("is_from_0_2_0", [False, True])
@pytest.mark.parametrize("pool", ["personal", "global", "keyed"])
def test_a_table_in_a_publication_is_updated(abcd, url, pg, pool, is_from_0_2_0):
    owners = {"personal": {"user": ["1", "guest"]}, "global": {}, "keyed": {"query": ["red", "blue"]}}[pool]
    if not is_from_0_2_0:
        pg.execute("CREATE PUBLICATION p FOR ALL TABLES")
    for items in (["A", "B"], ["C", "D"]):
        abcd.add_pool(pool, owners | {"item": items, "score": [2, 1]}, keyed_by="query" if pool == "keyed" else None)
        abcd.rerank(pool, "top", name="home")
        export(abcd, url)
        expected = set(zip(next(iter(owners.values()), [None, None]), items, strict=True))
        assert {(row[0], row[2]) for row in pg.execute("TABLE home_lists")} == expected
        if is_from_0_2_0 and items == ["A", "B"]:
            pg.execute("ALTER TABLE home_lists REPLICA IDENTITY DEFAULT; CREATE PUBLICATION p FOR ALL TABLES")


def test_a_replica_identity_is_set_only_where_a_publication_lacks_one(home, url, pg, monkeypatch):
    pg.execute("ALTER TABLE home_lists REPLICA IDENTITY DEFAULT")
    export(home, url)
    assert get_replica_identity(pg) == "d"
    pg.execute("ALTER TABLE home_lists ADD PRIMARY KEY (user_id, rank); CREATE PUBLICATION p FOR TABLE home_lists")
    export(home, url)
    assert get_replica_identity(pg) == "d"
    pg.execute("ALTER TABLE home_lists DROP CONSTRAINT home_lists_pkey")
    monkeypatch.setattr(list_table, "ALTER_LOCK_TIMEOUT", "10ms")
    home.rerank("personal", "mmr", name="home")
    with psycopg.connect(url) as reader:
        expected = held(reader)
        with pytest.raises(divsvc.StorageError, match="no replica identity") as caught:
            export(home, url)
    assert held(pg) == expected
    pg.execute(str(caught.value).partition("have its owner run ")[2])
    export(home, url)
    assert held(pg) == served(home)


def test_text_ids_that_look_like_numbers_are_exported_as_given(empty, url, pg):
    items = [*map(str, range(1, 13)), "gift"]
    users = [*map(str, range(1, 13)), "guest"]
    empty.load_items({"item_id": items, "genres": items})
    empty.add_pool("pool", {"user": users, "item": items, "score": [1] * 13})
    empty.rerank("pool", "top", name="home")
    export(empty, url)
    assert set(pg.execute("SELECT user_id, item_id FROM home_lists")) == set(zip(users, items, strict=True))


def test_a_list_for_everyone_has_no_user(home, url, pg):
    for method in ("top", "mmr"):
        home.rerank("popular", method, name="all")
        export(home, url, "all")
        assert [row[:3] for row in held(pg)] == [
            (None, rank, item) for rank, item in enumerate(home.show("all")["item_id"], 1)
        ]
    assert export(home, url, "all").sent == 0
    export(home, url)
    assert held(pg) == served(home)


def test_text_ids_titles_and_names_stay_text(empty, url, pg):
    ids = ["007", "=1+1", 'a"b,c', "\\.", "é\\N"]
    titles = ["two\nlines", "'); DROP TABLE x; --", "日本語", "\\.", None]
    empty.load_items({"item_id": ids, "title": titles, "genres": list("abcde")})
    users = ["{x}", "NULL", "o'\"brien"]
    scores = {"user": [user for user in users for _ in ids], "item": ids * 3, "score": [0.1, 1e-300, 1 / 3, 2, 3] * 3}
    empty.add_pool("pool", scores)
    pg.execute('CREATE SCHEMA "Shop"')
    for chosen in (None, users[1:]):
        empty.rerank("pool", "top", name="home", users=chosen, merge=chosen is not None)
        assert empty.export("home", url, table='Shop.50% :off"; --').sent == len(chosen or users)
        assert pg.execute(ROWS.replace("home_lists", '"Shop"."50% :off""; --"')).fetchall() == served(empty)
    pg.execute('ALTER TABLE "Shop"."50% :off""; --" REPLICA IDENTITY NOTHING; CREATE PUBLICATION p FOR ALL TABLES')
    empty.forget_users(users[:1])
    assert empty.export("home", url, table='Shop.50% :off"; --').removed == 1


def test_keyed_lists_are_indexed_by_their_key(abcd, url, pg):
    abcd.add_pool("search", {"query": ["red", "blue"], "item": ["A", "C"], "score": [1, 2]}, keyed_by="query")
    abcd.rerank("search", "top", name="home")
    export(abcd, url)
    assert set(pg.execute("SELECT list_key, item_id FROM home_lists")) == {("red", "A"), ("blue", "C")}
    assert pg.execute("SELECT FROM pg_indexes WHERE indexdef LIKE '%home_lists%(list_key)'").rowcount == 1


def test_lists_with_ids_of_another_type_are_refused(home, abcd, url, pg):
    abcd.rerank("abcd", "top", name="home")
    with pytest.raises(divsvc.OptionError, match="item_id of the type text"):
        export(abcd, url)
    assert held(pg) == served(home)


def test_grants_views_and_older_snapshots_survive(home, url, pg):
    pg.execute("CREATE VIEW firsts AS SELECT * FROM home_lists WHERE rank = 1; GRANT SELECT ON home_lists TO PUBLIC")
    old = held(pg)
    with psycopg.connect(url) as has_read, psycopg.connect(url) as has_not:
        for reader in (has_read, has_not):
            reader.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        assert held(has_read) == old
        has_not.execute("SELECT 1")
        home.rerank("personal", "mmr", name="home")
        export(home, url)
        assert held(has_read) == held(has_not) == old
    assert held(pg) == served(home) != old
    assert pg.execute("SELECT count(*), min(run_id) FROM firsts").fetchall() == [(60, 2)]
    assert pg.execute("SELECT has_table_privilege('public', 'home_lists', 'SELECT')").fetchall() == [(True,)]


@pytest.mark.parametrize(
    "making",
    [
        "CREATE TABLE theirs AS SELECT 1 AS user_id",
        "CREATE TABLE theirs AS SELECT * FROM home_lists WHERE rank = 2",
        "CREATE TABLE theirs (LIKE home_lists INCLUDING ALL)",
        "CREATE VIEW theirs AS SELECT * FROM home_lists WHERE rank = 2",
    ],
)
def test_what_divsvc_did_not_make_is_never_overwritten(home, url, pg, making):
    pg.execute(making)
    before = pg.execute("TABLE theirs").fetchall()
    with pytest.raises(divsvc.OptionError, match="not made by divsvc"):
        home.export("home", url, table="theirs")
    assert pg.execute("TABLE theirs").fetchall() == before


def test_exports_at_once_take_turns_while_a_reader_sees_whole_versions(svc, url, pg):
    versions = [served(svc, svc.rerank("personal", method, name="home")) for method in ("top", "mmr")]
    with ThreadPoolExecutor(4) as executor:
        exports = [executor.submit(export, svc, url, f"home:{1 + number % 2}") for number in range(12)]
        exports[0].result()
        while not all(future.done() for future in exports):
            assert held(pg) in versions
        assert {future.result().rows for future in exports} == {600}
    assert held(pg) in versions


SLOW_ROWS = """
CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.001); RETURN NULL; END';
CREATE TRIGGER slow AFTER INSERT OR DELETE ON home_lists FOR EACH ROW EXECUTE FUNCTION slow()
"""
EXPORTER = "import divsvc, sys; divsvc.open(sys.argv[1]).export('home', sys.argv[2], table='home_lists')"


def wait_for_statement(pg, start, is_running):
    query = """
        SELECT pid FROM pg_stat_activity
        WHERE datname = current_database() AND application_name = 'divsvc' AND state = 'active' AND query ^@ %s
    """
    while not (found := pg.execute(query, [start]).fetchone()):
        assert is_running()
        time.sleep(0.005)
    return found[0]


def test_a_kill_in_mid_export_leaves_the_old_lists(home, db, url, pg):
    old = held(pg)
    home.rerank("personal", "mmr", name="home")
    pg.execute(SLOW_ROWS)
    rng = random.Random(0)
    for kill in range(int(os.environ.get("DIVSVC_KILLS", "10")) // 2):
        process = python(EXPORTER, db, url)
        backend = wait_for_statement(pg, ("DELETE", "COPY")[kill % 2], lambda process=process: process.poll() is None)
        time.sleep(rng.uniform(0, 0.1))
        process.kill()
        process.communicate()
        while pg.execute("SELECT FROM pg_stat_activity WHERE pid = %s", [backend]).rowcount:
            assert held(pg) == old
        assert held(pg) == old
    export(home, url)
    assert held(pg) == served(home)


def test_a_lost_connection_is_an_error_and_changes_nothing(home, url, pg):
    old = held(pg)
    home.rerank("personal", "mmr", name="home")
    pg.execute(SLOW_ROWS)
    with ThreadPoolExecutor(1) as executor:
        exporting = executor.submit(export, home, url)
        pg.execute("SELECT pg_terminate_backend(%s)", [wait_for_statement(pg, "COPY", lambda: not exporting.done())])
        assert isinstance(exporting.exception(), divsvc.StorageError)
    assert held(pg) == old
