"""From what a caller gave `evaluate` to sets of lists with names, and the tables that go with them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from divsvc import checks
from divsvc.arguments import OnUnknown
from divsvc.errors import DataError, NotFoundError, OptionError
from divsvc.ingest.columns import ITEM, places_of
from divsvc.ingest.pairs import Pairs
from divsvc.ingest.reader import TableReader
from divsvc.ingest.reading import Reading
from divsvc.ingest.scores import ScoreReader
from divsvc.ingest.sources import reusable
from divsvc.service.evaluation.list_tables import source_of_table
from divsvc.service.evaluation.sources import ListSource, source_of_run
from divsvc.service.evaluation.truth_tables import open_truth
from divsvc.service.results import Stored
from divsvc.storage import items, runs
from divsvc.storage.attributes import attribute_types
from divsvc.storage.runs import RunRecord
from divsvc.storage.session import Session

LONGEST_FILE_NAME = 255


class Given(NamedTuple):
    name: str | None
    lists: object  # a reference to a run, or a table


def named_lists(arguments: Iterable[object]) -> list[Given]:
    """The arguments with lists of runs and dicts of names unpacked. A table can then be read more than once."""
    found = []
    for argument in arguments:
        if isinstance(argument, list | tuple) and not any(_is_record(one) for one in argument):
            found += named_lists(argument)
        elif isinstance(argument, Mapping) and not _is_columns(argument):
            found += [Given(checks.label("a name of lists", name), _kept(one)) for name, one in argument.items()]
        else:
            found.append(Given(None, _kept(argument)))
    return found


def _is_record(given: object) -> bool:
    """Whether it is a table's row as a dict, whose user and item could pass for references to runs."""
    return isinstance(given, Mapping) and any(places_of([str(key)], (ITEM.name, *ITEM.aliases)) for key in given)


def _is_columns(given: Mapping[object, object]) -> bool:
    def is_column(value: object) -> bool:
        if isinstance(value, list | tuple):
            return not any(isinstance(cell, Mapping | Stored) for cell in value[:1])
        return isinstance(value, range | pa.Array | pa.ChunkedArray) or len(getattr(value, "shape", ())) == 1

    return any(map(is_column, given.values()))


def _is_reference(given: object) -> bool:
    return isinstance(given, str | Integral | Stored)


def _kept(given: object) -> object:
    return given if _is_reference(given) else reusable(given)


def find_run(session: Session, given: object) -> RunRecord | None:
    """The run that is meant, or None for a table. Text is a run's name, or failing that a file's."""
    if not _is_reference(given):
        return None
    try:
        return runs.find(session, given)
    except NotFoundError:
        if isinstance(given, str) and len(Path(given).name) < LONGEST_FILE_NAME and Path(given).expanduser().exists():
            return None
        raise


def read_together(session: Session, tables: Sequence[TableReader], on_unknown: OnUnknown) -> list[Pairs]:
    """Read tables so that a user with a text id that the database lacks has the same number in each."""
    if not tables:
        return []
    catalogue = items.item_index(session)
    read = [Pairs(session, table, catalogue, on_unknown=on_unknown) for table in tables]
    with_text = [pairs for pairs in read if pairs.has_text_users]
    with_integers = [pairs for pairs in read if "user_id" in pairs.table and not pairs.has_text_users]
    if with_text and with_integers:
        raise DataError(
            f"the users of {with_text[0].table.name} have text ids, and those of {with_integers[0].table.name} "
            "are integers; give them the same kind of id"
        )
    newcomers = [pairs.new_users for pairs in with_text if pairs.new_users]
    if newcomers:
        keys = pc.unique(pa.concat_tables(newcomers)["user_key"]).sort()
        first_id = newcomers[0]["user_id"][0].as_py()
        for pairs in with_text:
            pairs.new_users = pa.table({"user_id": first_id + np.arange(len(keys)), "user_key": keys})
    return read


@dataclass(frozen=True)
class Inputs:
    """The lists and the events of one call, read and checked."""

    sources: list[ListSource]
    list_tables: dict[str, Pairs]  # by the lists' name
    truth: Pairs | None

    @property
    def numbering(self) -> Pairs | None:
        """A table that has users. They all give new users the same numbers, so any one of them can store those."""
        tables = [*self.list_tables.values(), self.truth]
        return next((pairs for pairs in tables if pairs and "user_id" in pairs.table), None)

    def readings(self) -> dict[str, Reading]:
        tables = self.list_tables | ({"truth": self.truth} if self.truth else {})
        return {name: pairs.table.reading for name, pairs in tables.items()}


def read_inputs(
    session: Session,
    given: Sequence[Given],
    truth: object,
    columns: object,
    truth_columns: object,
    on_unknown: OnUnknown,
) -> Inputs:
    """`columns` is for the tables of lists, or if there is none for `truth`."""
    opened = _open_all(session, given, columns)
    tables = {label: table for label, table in opened.items() if isinstance(table, TableReader)}
    if not tables and columns is not None:
        if truth is None or truth_columns is not None:
            raise OptionError("columns names the columns of a table of lists, and there is none; leave it out")
        truth_columns = columns
    if not tables and truth is None and on_unknown != "error":
        raise OptionError("on_unknown is for a table of lists or for truth=, and there is neither; leave it out")
    events = [] if truth is None else [open_truth(truth, truth_columns)]
    read = read_together(session, [*tables.values(), *events], on_unknown)
    list_tables = dict(zip(tables, read, strict=False))
    sources = [
        source_of_run(session, label, one)
        if isinstance(one, RunRecord)
        else source_of_table(session, label, list_tables[label])
        for label, one in opened.items()
    ]
    return Inputs(sources, list_tables, read[-1] if events else None)


def _open_all(session: Session, given: Sequence[Given], columns: object) -> dict[str, RunRecord | TableReader]:
    if not given:
        raise OptionError("give one run or more, or tables of user, item and rank")
    opened: dict[str, RunRecord | TableReader] = {}
    for name, lists in given:
        run = find_run(session, lists)
        if run and runs.totals(session, run).lists == 0:
            raise DataError(f"{run.label} has no lists, as all its users were forgotten; evaluate another run")
        label = name or (run.label if run else _table_label(lists))
        if label in opened and opened[label] != run:
            raise OptionError(f"two sets of lists are both called {label!r}; give them in a dict, under two names")
        # A table is read as a pool's scores are, so masked rows and padding are no part of a list.
        opened[label] = run or ScoreReader(
            lists, columns, items.item_index(session), attribute_types(session), prefers_rank=True
        )
    return opened


def _table_label(source: object) -> str:
    return Path(source).name if isinstance(source, str | os.PathLike) else "table"


def find_baseline(session: Session, sources: Sequence[ListSource], baseline: object) -> str | None:
    """The label of the lists that `baseline` means: by their name in the call, or as a reference to a run."""
    if baseline is None:
        return None
    labels = [source.label for source in sources]
    if len(labels) == 1:
        raise OptionError("baseline is one of the sets of lists to evaluate, so give at least two of them")
    if isinstance(baseline, str) and baseline in labels:
        return baseline
    if isinstance(baseline, os.PathLike | str) and Path(baseline).name in labels:
        return Path(baseline).name
    stored = {source.label: source.run for source in sources if source.run}
    found = [label for label, run in stored.items() if isinstance(baseline, str) and run.name == baseline]
    if len(found) != 1 and _is_reference(baseline):
        with suppress(NotFoundError):
            meant = runs.find(session, baseline)
            found = [label for label, run in stored.items() if run.id == meant.id][:1]
    if len(found) != 1:
        raise OptionError(f"baseline must be one of the sets of lists to evaluate: {checks.examples(labels, 15)}")
    return found[0]
