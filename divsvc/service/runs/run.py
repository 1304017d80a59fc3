"""A stored run, as calls return it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from divsvc import checks
from divsvc.methods.request import Request
from divsvc.methods.rules.definitions import Exclusion
from divsvc.service.results import Stored
from divsvc.service.runs import history
from divsvc.storage import exposure, lists, runs, shown
from divsvc.storage.database import Database
from divsvc.storage.runs import RUNS, RunRecord
from divsvc.storage.session import Session

if TYPE_CHECKING:
    import pandas as pd


class Run(Stored[RunRecord]):
    """A stored run. Its rows are read when asked for.

    Attributes:
        method: The method that made it.
        params: Its settings and rules, as recorded.
        lists: How many lists the version has.
        new_lists: How many of them this run made. A merge keeps the others from earlier runs.
        short_lists: How many of them have fewer than k items.
        relaxed_lists: How many of them had to drop a rule.
        exposure_cost: The mean score kept that `exposure` and `spread` cost its own lists, or None without them.
        shortfall: How far its floors on exposure gave way, in all.
        published: Whether its name served it when this object was made.
    """

    def __init__(self, database: Database, session: Session, record: RunRecord, notes: Sequence[str] = ()) -> None:
        super().__init__(database, record)
        served = runs.published(session, record.name)
        self.method = record.method
        self.params = dict(record.params)
        totals = runs.totals(session, record)
        self.lists = totals.lists
        self.new_lists = record.lists
        self.short_lists = totals.short_lists
        self.relaxed_lists = totals.relaxed_lists
        self.published = served is not None and served.id == record.id
        exposure_totals = exposure.totals(session, record.id) if record.params.keys() & {"exposure", "spread"} else None
        self.exposure_cost = None if exposure_totals is None else exposure_totals.cost
        self.shortfall = 0 if exposure_totals is None else exposure_totals.shortfall
        self.notes = notes
        facts = [f"{self.method} at diversity {record.diversity:g}", checks.counted(self.lists, "list")]
        if record.is_merged:
            facts.append(f"{self.new_lists:,} of them new")
        if self.short_lists:
            facts.append(f"{self.short_lists:,} shorter than k")
        if self.relaxed_lists:
            facts.append(f"{self.relaxed_lists:,} with relaxed rules")
        if self.exposure_cost is not None:
            facts.append(f"exposure at a cost of {100 * self.exposure_cost:.1f} points of score kept")
        if self.shortfall:
            facts.append(f"{self.shortfall:,} short of its floors")
        facts.append("published" if self.published else "not published")
        self.headline = f"{record.label} (run {self.id}): {', '.join(facts)}"

    def __repr__(self) -> str:
        return f"<Run {'. '.join([self.headline, *self.notes])!r}>"

    def to_pandas(self) -> "pd.DataFrame":
        """The version's rows of `results`, with text ids if there are any. Each names the run that made it."""
        with self._database.read() as session:
            return lists.results_frame(session, runs.find(session, self))

    def exposure(self) -> "pd.DataFrame":
        """Its rows of `exposure_limits`: each limited item or value, with its bound, count, shortfall and price."""
        with self._database.read() as session:
            return exposure.limits_frame(session, RUNS.find(session, self))

    def sections(self) -> "dict[str, pd.DataFrame]":
        """The first user's list."""
        with self._database.read() as session:
            user_id = lists.first_user(session, self.record)
            return {"First list": session.frame(*lists.rows_query(session, self.record, user_id, lists.TITLED_COLUMNS))}

    def arguments(self) -> dict[str, object]:
        """The keywords with which `rerank` makes the same lists again, but for items that are unavailable by then.

        For a merge, those are its own lists. Exclusions are given as the candidates that they removed, whatever has
        been rated since, and a list or table of shown items as the rows that it had.
        """
        request = Request.from_params(self.params)
        arguments = request.arguments()
        with self._database.read() as session:
            run = RUNS.find(session, self)
            arguments["pool"] = history.pool_of(session, run).id
            arguments["features"] = run.feature_set_id
            if run.is_partial:
                owners = lists.owners(session, run.alone())
                arguments["users"] = owners["user_id" if owners["own_key"].null_count else "own_key"].to_pylist()
            if request.shown is None and "shown" in self.params:
                rows = shown.recorded_own_ids(session, run)
                arguments["shown"] = rows if len(rows) else []
            if any(isinstance(rule, Exclusion) for rule in request.rules):
                removed = lists.excluded_own_ids(session, run)
                if not runs.is_personal(session, run):
                    removed = removed.drop_columns("user_id")
                arguments["rules"] = [
                    {"exclude": removed} if isinstance(rule, Exclusion) else rule.to_mapping() for rule in request.rules
                ]
        return arguments
