import gc
import os
import shutil
from pathlib import Path

import pytest

import divsvc
from divsvc.ingest.simulate import simulate
from tests.builds import PYTHON_LACKS_BUILDS


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.get_closest_marker("long") is None)


def pytest_collection_finish():
    gc.freeze()  # the collector need not scan the imported modules again


@pytest.fixture(scope="session")
def movielens():
    folder = os.environ.get("DIVSVC_MOVIELENS")
    if not folder:
        pytest.skip("set DIVSVC_MOVIELENS to a copy of ml-latest-small")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def old_duckdb_python():
    """An interpreter that has DuckDB 1.4."""
    if PYTHON_LACKS_BUILDS:
        pytest.skip("DuckDB 1.4 has no build for Python 3.15")
    if not (interpreter := os.environ.get("DIVSVC_OLD_DUCKDB_PYTHON")):
        pytest.skip("set DIVSVC_OLD_DUCKDB_PYTHON to a Python that has DuckDB 1.4")
    return interpreter


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "simulated"
    return simulate(folder, movies=200, users=60, ratings=1800, genome_movies=150, genome_tags=60)


def prepared(tmp_path_factory, source):
    """Loaded, with a personal pool, a split, and a pool on the split."""
    path = tmp_path_factory.mktemp("db") / "template.duckdb"
    with divsvc.open(path) as service:
        service.load(source)
        service.build_pool("personal", "svd")
        service.build_pool("trial", "svd", split=service.split("holdout"))
    return path


@pytest.fixture(scope="session")
def simulated_template(tmp_path_factory, simulated):
    return prepared(tmp_path_factory, simulated)


@pytest.fixture(scope="session")
def real_template(tmp_path_factory, movielens):
    return prepared(tmp_path_factory, movielens)


@pytest.fixture
def db(tmp_path, simulated_template):
    return Path(shutil.copy(simulated_template, tmp_path / "test.duckdb"))


@pytest.fixture
def svc(db):
    return divsvc.open(db)


@pytest.fixture
def real(tmp_path, real_template):
    return divsvc.open(shutil.copy(real_template, tmp_path / "real.duckdb"))


@pytest.fixture(scope="session")
def empty_template(tmp_path_factory):
    """A new database. Copying it is much faster than running the migrations again."""
    return divsvc.open(tmp_path_factory.mktemp("db") / "template.duckdb").database.path


@pytest.fixture
def empty(tmp_path, empty_template):
    return divsvc.open(shutil.copy(empty_template, tmp_path / "empty.duckdb"))


@pytest.fixture
def abcd(empty):
    """A and B share one vector, and C and D are orthogonal to all others."""
    items = {
        "item_id": list("ABCD"),
        "genres": ["x", "x", "y", "z"],
        "brand": ["acme", "acme", "acme", "zeta"],
        "embedding": [[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]],
    }
    empty.load_items(items)
    empty.add_pool("abcd", {"item_id": list("ABCD"), "score": [0.9, 0.8, 0.6, 0.5]})
    return empty


@pytest.fixture(autouse=True)
def no_outside_world(monkeypatch, tmp_path):
    """No test reaches a default database, the user's cache or another machine."""
    monkeypatch.delenv("DIVSVC_DB", raising=False)
    monkeypatch.setenv("DIVSVC_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("DIVSVC_MOVIELENS_URL", "unset://")
