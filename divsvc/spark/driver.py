"""The driver's side: check the request, group the candidates by user, and hand them to the executors."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Unpack, get_args

import numpy as np
from pyspark.sql import DataFrame, functions
from pyspark.sql.types import DoubleType, IntegerType, StructType

from divsvc import checks
from divsvc.arguments import ColumnNames, OnUnknown, Reference, TableSource
from divsvc.errors import OptionError
from divsvc.exposure.report import ExposureReport
from divsvc.frames.items import TableLookup
from divsvc.ingest.columns import ITEM, TIME, USER
from divsvc.ingest.id_tables import PREFERENCE_COLUMNS, RANK, read_exclusions, read_shown
from divsvc.ingest.item_table import ItemOptions
from divsvc.methods.keywords import takes_options
from divsvc.methods.lookup import Lookup
from divsvc.methods.registry import DEFAULT_METHOD, METHODS, MethodName
from divsvc.methods.request import Options, takes
from divsvc.methods.rules.definitions import ExcludeItems, ExcludeTable, Rule
from divsvc.reranking.requests import drop_unknown_recent, read_request
from divsvc.reranking.reranker import Reranker
from divsvc.service.api import Service
from divsvc.service.data.feature_set import FeatureSet
from divsvc.service.job_log import logged
from divsvc.service.lookup import lookup_of
from divsvc.service.runs import importing
from divsvc.service.runs.publishing import Destination, Guard
from divsvc.service.runs.run import Run
from divsvc.spark.columns import named, named_scores
from divsvc.spark.executor import Task
from divsvc.spark.exposure import decide
from divsvc.spark.transfer import ship, to_arrow
from divsvc.storage.session import to_json
from divsvc.values.attribute_types import ValueType
from divsvc.values.id_index import NOT_FOUND, AnyInteger, IdIndex


@takes_options
def rerank(
    candidates: DataFrame,
    items: FeatureSet | DataFrame | TableSource,
    method: MethodName = DEFAULT_METHOD,
    diversity: float | None = None,
    k: int = 10,
    *,
    columns: ColumnNames | None = None,
    item_columns: ColumnNames | None = None,
    separator: str | Mapping[str, str] | None = None,
    types: Mapping[str, ValueType] | None = None,
    ratings: DataFrame | None = None,
    preferences: DataFrame | None = None,
    on_unknown: OnUnknown = "error",
    **options: Unpack[Options],
) -> DataFrame:
    """Pick a list for every user of a Spark DataFrame.

    Args:
        candidates: user_id, item_id and score, in any order and partitioning.
        items: A stored feature set, or a table of items as for `load_items`. It goes to every executor.
        method: One of `divsvc.METHODS`.
        diversity: From 0 (score order) to 1. By default, the method's own.
        k: The length of a list.
        columns: Your names for the columns of `candidates`.
        item_columns: Your names for the columns of a table of `items`.
        separator: What stands between labels in a cell of `items`, as for `load_items`.
        types: The type of some attributes of `items`, as for `load_items`.
        ratings: user_id, item_id and perhaps rated_at: for genre preferences, `recent`, and excluding what is "rated".
        preferences: user_id, genre and share, in place of those in `ratings`.
        on_unknown: "drop" to leave out candidates and `recent` items that `items` lacks, and rows with no user or item.
        **options

    Returns:
        user_id, rank, item_id, score and pool_rank. A bad candidate, or a list that can't meet the rules, fails
        its task with divsvc's message inside Spark's error. With `exposure` or `spread`, the call itself runs
        several jobs.

    Raises:
        OptionError: If an argument or a rule is not valid.
        DataError: If a DataFrame lacks a column, or the items can't be read.
        InfeasibleError: If the limits on exposure can't be met.
    """
    request = read_request(method, k, diversity, options)
    drops_unknown = checks.choice("on_unknown", on_unknown, get_args(OnUnknown)) == "drop"
    scores, ordering, doubts = named_scores(candidates, columns)
    if drops_unknown:
        scores = scores.where(functions.col("user_id").isNotNull())
    history = None if ratings is None else named(ratings, (USER, ITEM, TIME))
    if isinstance(items, FeatureSet):
        lookup: Lookup = lookup_of(items)
    else:
        lookup = TableLookup(
            to_arrow(items) if isinstance(items, DataFrame) else items,
            ItemOptions(item_columns, separator=separator, types=types),
            with_vectors=request.reads_features,
            count_raters=lambda index: None if history is None else _count_raters(history, index),
        )
    if drops_unknown:
        request, _ = drop_unknown_recent(request, lookup.items)
    shipped_rules, personal_exclusions = _separate_exclusions(request.rules)
    shipped_shown, personal_shown = _separate_shown(request.shown)
    shipped = replace(request, rules=shipped_rules, shown=shipped_shown)
    # This refuses a bad request here, and not on an executor, and looks up all that the executors will need.
    reranker = Reranker([shipped], lookup, AnyInteger(), across_users=True)
    task = Task(
        shipped, METHODS[method], ship(lookup.snapshot(), candidates.sparkSession), ordering, doubts, drops_unknown
    )

    users = _by_user(scores.repartition("user_id"), "pool")
    if personal_exclusions:
        users = users.join(_by_user(reduce(_union, personal_exclusions), "excluded"), "user_id", "left")
    if personal_shown is not None:
        users = users.join(_by_user(personal_shown, "shown"), "user_id", "left")
    if history is not None and reranker.needs_ratings:
        users = users.join(_by_user(history, "ratings"), "user_id", "left")
    if preferences is not None and takes(method, "target"):
        users = users.join(_by_user(named(preferences, PREFERENCE_COLUMNS), "preferences"), "user_id", "left")

    settings = request.to_params()
    if options.get("rules") is not None:
        settings.setdefault("rules", [])  # a merge tells "none" from "not given"
    made_with = {"settings": settings, "features": items.id if isinstance(items, FeatureSet) else None}
    if request.is_across_users:
        users = users.localCheckpoint()  # the limits hold only if every pass sees the same candidates
        decision, report = decide(users, task, reranker)
        task = replace(task, decision=decision)
        made_with["exposure"] = vars(report) | {"prices": list(report.prices.items())}
    schema = (
        StructType()
        .add("user_id", scores.schema["user_id"].dataType)
        .add("rank", IntegerType(), metadata={"divsvc": to_json(made_with)})
        .add("item_id", scores.schema["item_id"].dataType)
        .add("score", DoubleType())
        .add("pool_rank", IntegerType())
    )
    return users.mapInArrow(task, schema)


def register(
    service: Service,
    name: str,
    lists: DataFrame,
    *,
    pool: Reference | None = None,
    features: Reference | None = None,
    publish: bool | None = None,
    merge: bool = False,
    replace: bool = False,
    tolerance: float = 0.0,
) -> Run:
    """Collect `rerank`'s output on the driver, and store it as a run.

    Args:
        service: The database.
        name: The list's name.
        lists: What `rerank` returned.
        pool: The stored pool that the candidates came from, which `explain` needs.
        features: The stored feature set. By default the one that `rerank` was given, or else `default`.
        publish: As for `svc.add_run`.
        merge: As for `svc.add_run`.
        replace: As for `svc.add_run`.
        tolerance: As for `svc.add_run`.

    Returns:
        The stored run.

    Raises:
        OptionError: If the lists are not from `rerank`, or publishing would take lists away.
        DataError: If the lists don't match the pool.
    """
    recorded = lists.schema["rank"].metadata.get("divsvc") if "rank" in lists.columns else None
    if recorded is None:
        raise OptionError("these lists don't carry the settings of divsvc.spark.rerank; use svc.add_run")
    made_with = json.loads(recorded)
    settings = made_with["settings"]
    destination = Destination(name, publish, merge, Guard(replace, tolerance), settings.get("rules") is not None)
    report = None
    if "exposure" in made_with:
        report = ExposureReport(**made_with["exposure"] | {"prices": dict(made_with["exposure"]["prices"])})
    feature_set = features or made_with["features"] or "default"

    @logged
    def add_run(service: Service) -> Run:
        """Collecting the lists is part of the job, so a user who is forgotten meanwhile is left out."""
        return importing.add_run(service.database, to_arrow(lists), settings, pool, feature_set, destination, report)

    return add_run(service)


def _separate_exclusions(rules: tuple[Rule, ...]) -> tuple[tuple[Rule, ...], list[DataFrame]]:
    """The rules as executors can read them, and the DataFrames of users and items, which are joined instead."""
    shipped = []
    personal = []
    for rule in rules:
        if isinstance(rule, ExcludeTable):
            table: DataFrame = rule.source
            is_distributed = isinstance(table, DataFrame)
            if is_distributed and len(table.columns) > 1:
                personal.append(named(table, (USER, ITEM)))
                rule = ExcludeItems(rule.number, ())
            else:
                rule = replace(rule, source=read_exclusions(to_arrow(table) if is_distributed else table))
        shipped.append(rule)
    return tuple(shipped), personal


def _separate_shown(shown: object) -> tuple[object, DataFrame | None]:
    """What was shown as executors can read it, or else the DataFrame of users and items, which is joined instead."""
    if isinstance(shown, DataFrame):
        table = named(shown, (USER._replace(needed=False), ITEM, RANK))
        return (None, table) if "user_id" in table.columns else (read_shown(to_arrow(shown)), None)
    if isinstance(shown, Run):
        return read_shown(shown.to_pandas()), None
    return (shown if shown is None or isinstance(shown, tuple) else read_shown(shown)), None


def _union(first: DataFrame, second: DataFrame) -> DataFrame:
    return first.unionByName(second)


def _by_user(frame: DataFrame, name: str) -> DataFrame:
    """One row for each user, with a list of their records."""
    record = functions.struct(*(column for column in frame.columns if column != "user_id"))
    return frame.groupBy("user_id").agg(functions.collect_list(record).alias(name))


def _count_raters(ratings: DataFrame, items: IdIndex) -> np.ndarray:
    counts = to_arrow(ratings.select("user_id", "item_id").distinct().groupBy("item_id").count())
    rows = items.rows_of_column(counts["item_id"])
    is_known = rows != NOT_FOUND
    return np.bincount(rows[is_known], counts["count"].to_numpy()[is_known], len(items))
