"""What prune keeps, and that it removes all the rest or nothing."""

import random
import resource

import duckdb
import numpy as np
import pytest

import divsvc
from divsvc.storage import pruning
from divsvc.storage.tables import metadata
from tests.support import contents, python

OUTLIVE_THEIR_RUN = {"publications", "run_metrics"}


def versions(svc):
    return set(svc.sql("SELECT version FROM runs WHERE name = 'home'")["version"])


def add_big_pools(svc):
    """Two versions, of which prune(1) removes the first."""
    users, items = np.divmod(np.arange(400_000), 200)
    for seed in range(2):
        svc.add_pool("big", {"user": users, "item": items + 1, "score": np.random.default_rng(seed).random(len(users))})


def test_unpublished_runs_do_not_push_out_the_version_to_roll_back_to(svc):
    for publish in (True, True, False, False, False):
        svc.rerank(name="home", publish=publish)
    assert svc.prune().removed["runs"] == []
    assert svc.prune(2).removed["runs"] == ["home:3"]
    assert svc.publish("home", 1).version == 1


@pytest.mark.parametrize("seed", range(3))
def test_the_newest_and_the_last_published_stay_in_any_history(svc, seed):
    rng = random.Random(seed)
    served = []
    for version in range(1, 8):
        svc.rerank(name="home", publish=False)
        if rng.random() < 0.7:
            served.append(rng.randint(1, version))
            svc.publish("home", served[-1])
    latest_first = list(dict.fromkeys(reversed(served)))
    for keep in (3, 2, 1, 0):
        svc.prune(keep)
        assert versions(svc) == set(range(8 - keep, 8)) | set(latest_first[: max(keep, 1)])


def test_a_pruned_runs_metrics_stay_readable_and_the_run_is_gone(svc):
    figures = []
    for diversity in (0.2, 0.8):
        svc.build_features()
        figures.append(svc.evaluate(svc.rerank("personal", "mmr", diversity, name="home"))["ild"])
    before = contents(svc.database.path)["run_metrics"]
    pruned = svc.prune(1)
    assert ["feature_sets", "default:2"] in pruned.to_pandas().to_numpy().tolist()
    assert contents(svc.database.path)["run_metrics"] == before
    history = svc.sql(
        """
        SELECT name, version, features, pruned, ild
        FROM measured_runs JOIN run_metrics USING (run_id, feature_set_id) ORDER BY version
        """
    )
    assert history.to_numpy().tolist() == [
        ["home", 1, "default:2", True, figures[0]],
        ["home", 2, "default:3", False, figures[1]],
    ]
    assert svc.runs()["version"].tolist() == [2]
    for call in (svc.publish, svc.show, svc.run):
        with pytest.raises(divsvc.NotFoundError):
            call("home:1")


def test_prune_knows_every_table_that_refers_to_a_version():
    for kind in pruning.KINDS:
        referring = {name for name, table in metadata.tables.items() if kind.id_column in table.columns}
        known = {kind.table, *kind.parts, *kind.needed_by, *OUTLIVE_THEIR_RUN}
        for owner in kind.needed_by.values():
            known.update(owner.parts)
        assert referring <= known, kind.table


OWN_OBJECTS = """
    CREATE SCHEMA mine;
    CREATE TYPE mood AS ENUM ('good', 'bad');
    CREATE SEQUENCE tickets;
    CREATE TABLE notes (id INTEGER DEFAULT nextval('tickets'), mood mood, twice INTEGER AS (2 * id));
    INSERT INTO notes (mood) VALUES ('good'), ('bad');
    CREATE INDEX by_mood ON notes (mood);
    COMMENT ON TABLE notes IS 'Mine';
    CREATE TABLE gone (a INTEGER); CREATE VIEW broken AS FROM gone; DROP TABLE gone;
"""
OWN_KEYS = """
    CREATE TABLE mine."Sh""elves" (
        id INTEGER PRIMARY KEY, parent INTEGER REFERENCES mine."Sh""elves" (id),
        twin INTEGER REFERENCES mine."Sh""elves" (id)
    );
    INSERT INTO mine."Sh""elves" VALUES (9, NULL, NULL);
    INSERT INTO mine."Sh""elves" VALUES (5, 9, NULL), (6, 9, 9);
    INSERT INTO mine."Sh""elves" VALUES (1, 9, 5);
    CREATE TABLE mine.books (shelf INTEGER REFERENCES mine."Sh""elves" (id));
    INSERT INTO mine.books VALUES (1);
"""


def own_things(db):
    queries = [
        "SELECT sql, comment FROM duckdb_tables() ORDER BY ALL",
        "SELECT sql FROM duckdb_indexes()",
        "SELECT sql FROM duckdb_sequences()",
        "SELECT view_name FROM duckdb_views() ORDER BY ALL",
    ]
    with duckdb.connect(db, read_only=True) as connection:
        tables = connection.sql(
            "SELECT schema_name, table_name FROM duckdb_tables() WHERE schema_name = 'mine' OR table_name = 'notes'"
        ).fetchall()
        for schema, table in sorted(tables):
            quoted = table.replace('"', '""')
            queries.append(f'FROM {schema}."{quoted}" ORDER BY ALL')
        return [connection.sql(query).fetchall() for query in queries]


@pytest.mark.parametrize("own", [OWN_OBJECTS, OWN_OBJECTS + OWN_KEYS], ids=["objects", "foreign keys"])
def test_the_file_shrinks_and_an_analysts_things_stay_whole(db, svc, own):
    add_big_pools(svc)
    with duckdb.connect(db) as connection:
        connection.execute(own)
    before = own_things(db)
    pruned = svc.prune(1)
    assert pruned.removed["pools"] == ["big:1"] and pruned.bytes_freed > 2_000_000, pruned
    assert own_things(db) == before


def test_a_run_that_an_analysts_key_refers_to_stays(db, svc):
    for _ in range(3):
        svc.rerank(name="home")
    with duckdb.connect(db) as connection:
        connection.execute("CREATE TABLE approved (run INTEGER REFERENCES RUNS); INSERT INTO approved VALUES (1)")
    assert svc.prune(1).notes == ["runs: 'home:2'"]
    assert versions(svc) == {1, 3}


@pytest.mark.parametrize(("room", "outcome"), [(100, "refused"), (2**20, "kept its size")])
def test_with_little_disk_all_is_removed_or_nothing(db, svc, room, outcome):
    """A limit on the size of a file stands in for a full disk."""
    for _ in range(2):
        svc.rerank("personal", name="home")
    before = contents(db)
    code = """
import sys, divsvc
try:
    pruned = divsvc.open(sys.argv[1]).prune(1)
except divsvc.StorageError:
    print("refused")
else:
    print("kept its size" if "could not be made smaller" in repr(pruned) else pruned)
"""
    process = python(code, db, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
    assert process.communicate()[0].strip() == outcome
    assert not list(db.parent.glob("*.divsvc-*"))
    if outcome == "refused":
        assert contents(db) == before
    else:
        assert versions(svc) == {2} and svc.sql("SELECT DISTINCT run_id FROM results")["run_id"].tolist() == [2]
