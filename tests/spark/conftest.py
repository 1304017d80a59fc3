import pytest


@pytest.fixture(scope="module")
def spark():
    from tests.spark.cluster import start

    session = start()
    yield session
    session.stop()
