"""Limits across users give the same lists on Spark as in a database."""

import pandas as pd
import pytest

import divsvc
from divsvc.exposure import allocation
from tests.exposure.test_runs import ITEMS, LIMITS, POOL, assert_within_limits, own_lists
from tests.support import lists

pytestmark = pytest.mark.spark


@pytest.mark.parametrize(("method", "sample", "partitions"), [("mmr", 1000, 1), ("top", 40, 5), ("distinct", 40, 3)])
def test_the_lists_prices_and_cost_are_the_local_ones(spark, empty, monkeypatch, method, sample, partitions):
    from divsvc.spark import register, rerank

    monkeypatch.setattr(allocation, "SAMPLE_USERS", sample)
    empty.load_items(ITEMS)
    empty.add_pool("als", POOL)
    options = {"k": 5, "exposure": LIMITS, "spread": 0.05, "rules": [{"at_most": 2, "per": "seller"}]}
    local = empty.rerank("als", method, publish=False, **options)
    candidates = spark.createDataFrame(POOL.sample(frac=1, random_state=0)).repartition(partitions)
    made = rerank(candidates, empty.features(), method, **options)
    assert lists(made.toArrow().to_pandas().sort_values(["user_id", "rank"])) == own_lists(local)
    run = register(empty, "home", made, pool="als")
    assert_within_limits(empty)
    pd.testing.assert_frame_equal(run.exposure(), local.exposure())
    assert run.exposure_cost == local.exposure_cost


def test_limits_that_cannot_be_met_are_refused_on_the_driver(spark):
    from divsvc.spark import rerank

    with pytest.raises(divsvc.InfeasibleError, match=r"5 lists per item\) is over by"):
        rerank(spark.createDataFrame(POOL), ITEMS, "top", k=5, exposure={"at_most": 5, "per": "item"})


def test_caps_hold_for_candidates_that_differ_each_time_they_are_read(spark):
    import random

    from pyspark.sql import functions

    from divsvc.spark import rerank

    noise = functions.udf(lambda: random.Random().random(), "double").asNondeterministic()
    candidates = spark.createDataFrame(POOL).withColumn("score", noise())
    made = rerank(candidates, ITEMS, "top", k=5, exposure={"at_most": 18, "per": "item"}).toArrow().to_pandas()
    assert len(made) == 1000 and made["item_id"].value_counts().max() <= 18
