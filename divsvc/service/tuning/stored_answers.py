"""A tuning's answer on its way into JSON, and on its way back."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import cast

from divsvc.ingest.id_tables import read_exclusions
from divsvc.report import findings
from divsvc.service.stored_pools import PoolReranker
from divsvc.storage.session import to_json
from divsvc.storage.tunings import TuningRecord
from divsvc.storage.versions import Json


def storable_settings(settings: Mapping[str, object], reranker: PoolReranker) -> Mapping[str, object]:
    """Keywords for `rerank` that mean the same once they have been through JSON."""
    storable = dict(settings)
    if "rules" in settings:
        storable["rules"] = [_storable_rule(rule) for rule in cast(list[Mapping[str, object]], settings["rules"])]
    if "target" in settings and not isinstance(settings["target"], Mapping):
        (weights,) = reranker.catalogue.shares(settings["target"])
        storable["target"] = dict(zip(map(str, reranker.catalogue.labels), weights, strict=True))
    return json.loads(to_json(storable))


def _storable_rule(rule: Mapping[str, object]) -> Mapping[str, object]:
    """A file of exclusions is kept as its path, and a table in memory as its columns of ids."""
    source = rule.get("exclude")
    if source is None or isinstance(source, str | list):
        return rule
    if isinstance(source, os.PathLike):
        return {"exclude": str(Path(source).expanduser().resolve())}
    return {"exclude": read_exclusions(source).to_pydict()}


def read_answer(record: TuningRecord) -> findings.Answer:
    """The answer in today's form, whichever version stored it."""
    stored = record.answer
    if "examples" in stored:
        return cast(findings.Answer, stored)
    return findings.Answer(
        fits=stored["fits"],
        settings=stored["settings"],
        caution=None,
        headline=stored["headline"],
        notes=stored["notes"],
        changes=[_with_relative_change(change) for change in stored["changes"]],
        rivals=stored["rivals"],
        near_duplicates=None,
        costs=None,
        reach=None,
        examples=[_example_of_first_format(stored["example"], stored["fits"])],
        genre_shares=stored["genre_shares"],
        exposure=stored["exposure"],
    )


def _with_relative_change(change: Json) -> findings.MetricChange:
    def share(name: str) -> float | None:
        return change[name] / change["plain"] if change["plain"] and change[name] is not None else None

    relative = {"relative": share("change"), "relative_low": share("low"), "relative_high": share("high")}
    return cast(findings.MetricChange, {**change, **relative})


def _example_of_first_format(example: Json, fits: bool) -> findings.Example:
    """0.1.0 stored one user's lists as rows of a rank, the plain list's title, and the best methods' titles."""
    rows = example["lists"]["data"]
    plain = [row[1] for row in rows]
    chosen = [row[2] for row in rows] if fits else plain

    def listed(titles: list[str], others: list[str]) -> list[findings.ListedItem]:
        return [
            findings.ListedItem(title=str(title), is_moved=title not in others, is_near_duplicate=False)
            for title in titles
        ]

    return findings.Example(caption=example["headline"], plain=listed(plain, chosen), chosen=listed(chosen, plain))
