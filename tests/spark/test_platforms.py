"""What differs between classic Spark and Spark Connect. `make test-spark` runs this under both."""

import os

import numpy as np
import pandas as pd
import pytest

import divsvc
from tests.spark import cluster, connect
from tests.support import lists as by_user

pytestmark = pytest.mark.spark


@pytest.fixture(scope="module")
def spark():
    from pyspark.sql import SparkSession

    if os.environ.get("DIVSVC_SPARK_CONNECT"):
        with connect.server() as url, SparkSession.builder.remote(url).getOrCreate() as session:
            yield session
    else:
        with cluster.start() as session:
            yield session


def reranked(*arguments, **keywords):
    from divsvc.spark import rerank

    return by_user(rerank(*arguments, **keywords).toPandas().sort_values(["user_id", "rank"]))


def test_options_that_take_dataframes_and_registering(spark, svc):
    from divsvc.spark import register, rerank

    scores = svc.sql("SELECT user_id, item_id, score FROM candidates WHERE pool_id = 2")
    pairs = scores[["user_id", "item_id"]]
    tables = [pairs[::7], pairs[::11], pairs[["item_id"]][:3]]
    shown = pairs[1::50]
    local = svc.rerank("personal", "mmr", rules=[{"exclude": table} for table in tables], shown=shown)
    rules = [{"exclude": spark.createDataFrame(table)} for table in tables]
    candidates = spark.createDataFrame(scores)
    lists = rerank(candidates, svc.features(), "mmr", rules=rules, shown=spark.createDataFrame(shown))
    run = register(svc, "home", lists, pool="personal")
    assert run.method == "mmr"
    assert by_user(run.to_pandas()) == by_user(local.to_pandas())


def test_dense_sparse_and_missing_mllib_vectors(spark):
    from pyspark.ml.linalg import Vectors

    vectors = [Vectors.dense(1, 0, 0), Vectors.sparse(3, {0: 1}), Vectors.sparse(3, {2: 1}), None]
    items = spark.createDataFrame(list(zip("ABCD", vectors, strict=True)), ["item_id", "features"])
    scores = {"user_id": [7] * 4, "item_id": list("ABCD"), "score": [0.9, 0.8, 0.7, 0.1]}
    plain = {"item_id": list("ABCD"), "embedding": [[1, 0, 0], [1, 0, 0], [0, 0, 1], None]}
    found = reranked(spark.createDataFrame(pd.DataFrame(scores)), items, "mmr", 0.5, 4)
    assert found == by_user(divsvc.diversify_frame(scores, plain, 4, "mmr", 0.5))
    assert found[7][:2] == ["A", "C"]


def test_a_catalogue_larger_than_a_message_of_spark_connect(spark):
    from divsvc.ingest.converters.vectors import vector_column

    rng = np.random.default_rng(0)
    size = 140_000  # of 1 KiB each
    items = {"item_id": np.arange(size), "embedding": vector_column(rng.standard_normal((size, 256), np.float32))}
    scores = {"user_id": np.arange(200) // 50, "item_id": rng.choice(size, 200, False), "score": rng.random(200)}
    found = reranked(spark.createDataFrame(pd.DataFrame(scores)), items, "mmr", 0.9)
    assert found == by_user(divsvc.diversify_frame(scores, items, 10, "mmr", 0.9))
