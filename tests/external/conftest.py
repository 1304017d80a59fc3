import uuid

import psycopg
import pytest

from tests.external import server


@pytest.fixture(scope="session")
def server_url():
    if server.programs() is None:
        pytest.skip("PostgreSQL is not installed; `make postgres` installs it")
    with server.running() as url:
        yield url


@pytest.fixture
def url(server_url):
    """Of a new, empty database."""
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{server_url.rpartition('/')[0]}/{name}"


@pytest.fixture
def pg(url):
    with psycopg.connect(url, autocommit=True) as connection:
        yield connection
