"""Helpers that several test modules share."""

import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np

from divsvc.storage.session import literal
from tests.forked import ForkedProcess

ROOT = Path(__file__).parent.parent


def cli(*arguments, check=True, **keywords):
    """Run a command in another process. Keywords of `subprocess.run` other than `cwd` make it a new interpreter."""
    command = [sys.executable, "-m", "divsvc", *map(str, arguments)]
    if keywords.keys() <= {"cwd"}:
        process = ForkedProcess("from divsvc.cli import main; main()", *arguments, **keywords)
        stdout, stderr = process.communicate()
        done = subprocess.CompletedProcess(command, process.returncode, stdout, stderr)
    else:
        done = subprocess.run(command, capture_output=True, text=True, **keywords)
    assert not check or done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def python(code, *arguments, **keywords):
    """Start another process, with pipes to it. It writes no bytecode, which a full disk would cut off."""
    command = [sys.executable, "-B", "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **keywords)


def contents(path, without=()):
    """Every row of every table, read by a plain client."""
    with duckdb.connect() as connection:
        connection.execute(f"ATTACH {literal(path)} AS file (READ_ONLY); USE file")
        query = "SELECT schema_name, table_name, estimated_size FROM duckdb_tables() ORDER BY ALL"
        tables = connection.execute(query).fetchall()  # estimated_size counts deleted rows too, so 0 means empty
        kept = f"COLUMNS(lambda name: name NOT IN {['', *without]})"
        return {
            table: connection.execute(f'FROM (SELECT {kept} FROM "{schema}"."{table}") ORDER BY ALL').fetchall()
            if estimated_size
            else []
            for schema, table, estimated_size in tables
        }


def lists(frame, column="item_id"):
    return frame.groupby("user_id", dropna=False)[column].agg(list).to_dict()


def arrays_of(service, pool, features="default"):
    """A stored pool of equal lists as (scores, catalogue rows, vectors, genres, item ids)."""
    items = service.features(features).to_pandas()
    rows = service.sql("FROM candidates JOIN pools USING (pool_id) WHERE name = ? ORDER BY user_id, pool_rank", [pool])
    shape = (rows["user_id"].nunique(dropna=False), -1)
    ids = items["item_id"].to_numpy()
    scores = rows["score"].to_numpy().reshape(shape)
    places = ids.searchsorted(rows["item_id"]).reshape(shape)
    return scores, places, np.stack(items["vector"]), [list(genres) for genres in items["genres"]], ids


def without_roots_powers():
    """For `preexec_fn`: make a child obey file permissions even if the tests run as root."""
    import ctypes

    drop_from_bounding_set = 24
    override_permissions = 1
    ctypes.CDLL(None).prctl(drop_from_bounding_set, override_permissions, 0, 0, 0)
