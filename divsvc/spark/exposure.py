"""Exposure on Spark: each pass over the users is a job, whose small results come to the driver."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame

from divsvc.exposure.allocation import Decision, Tally, allocate
from divsvc.exposure.groups import Groups
from divsvc.exposure.making import ListMaker
from divsvc.exposure.report import ExposureReport, report_on
from divsvc.exposure.sources import Part
from divsvc.reranking.reranker import Reranker
from divsvc.spark.executor import Task


@dataclass(frozen=True)
class _SparkSource:
    users: DataFrame  # as `Task` takes them
    task: Task
    lists: int

    def sweep[T](self, work: Callable[[Part], T]) -> Iterator[T]:
        results = self.users.mapInArrow(partial(_pickled_results, self.task, work), "result binary")
        return (pickle.loads(row.result) for row in results.collect())


def decide(users: DataFrame, task: Task, reranker: Reranker) -> tuple[Decision, ExposureReport]:
    """`users` must give the same rows each time that it is read."""
    maker = ListMaker(reranker)
    groups = Groups(maker.request, reranker.lookup)
    source = _SparkSource(users, task, users.count())
    allocation = allocate(maker, source, groups)
    tally = sum(source.sweep(partial(_tally, allocation.decision)), Tally())
    return allocation.decision, report_on(allocation, tally)


def _pickled_results(
    task: Task, work: Callable[[Part], object], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for pools, inputs in task.pools_in(batches):
        result = work(pools.as_part(task.request, inputs, threads=1))
        yield pa.record_batch({"result": pa.array([pickle.dumps(result)], pa.binary())})


def _tally(decision: Decision, part: Part) -> Tally:
    return decision.lists_of(part)[1]
