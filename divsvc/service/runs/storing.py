"""A run's rows, gathered with no lock held and then stored in one transaction."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

import divsvc
from divsvc.storage import exposure, merges, runs
from divsvc.storage.exposure import ExposureRows
from divsvc.storage.runs import NewRun, RunRecord
from divsvc.storage.session import Session
from divsvc.storage.streams import Spool

_USER = pa.int64()
_SMALL = pa.int32()


@dataclass(frozen=True)
class Origin:
    """What a run was made from."""

    pool_id: int | None
    feature_set_id: int
    data_version: int
    keyed_by: str | None = None


class RunRows:
    def __init__(self) -> None:
        self.results = Spool(user_id=_USER, rank=_SMALL, item_id=pa.int64(), score=pa.float64(), pool_rank=_SMALL)
        self.lists = Spool(
            user_id=_USER, size=_SMALL, optimal=pa.bool_(), gap=pa.float64(), dropped_rules=pa.list_(_SMALL)
        )
        self.exclusions = Spool(user_id=_USER, item_id=pa.int64(), unavailable=pa.bool_())
        self.shown = Spool(user_id=_USER, rank=_SMALL, item_id=pa.int64())
        self.exposure: ExposureRows | None = None
        self.notes: list[str] = []  # on the limits on exposure

    @property
    def is_personal(self) -> bool:
        return not any(batch["user_id"].null_count for batch in self.lists)

    def store(
        self, session: Session, name: str, params: Mapping[str, object], origin: Origin, into: RunRecord | None = None
    ) -> RunRecord:
        """As the next version of a name. Merged `into` a version, it keeps that one's other lists."""
        lineage = None if into is None else merges.lineage_after(session, into)
        new = NewRun(
            method=str(params["method"]),
            params=params,
            pool_id=origin.pool_id,
            feature_set_id=origin.feature_set_id,
            lists=self.lists.rows,
            short_lists=sum(int((batch["size"].to_numpy() < params["k"]).sum()) for batch in self.lists),
            package_version=divsvc.__version__,
            data_version=origin.data_version,
            keyed_by=origin.keyed_by,
            base_run_id=None if lineage is None else lineage.base_run_id,
            lineage_id=None if lineage is None else lineage.id,
        )
        spools = {
            "results": self.results,
            "run_lists": self.lists,
            "run_exclusions": self.exclusions,
            "run_shown": self.shown,
        }
        run = runs.add(session, name, new, {table: spool.stream() for table, spool in spools.items() if spool.rows})
        if self.exposure is not None:
            exposure.add(session, run.id, self.exposure)
        if run.is_merged:
            merges.add_own_lists(session, run)
        return run
