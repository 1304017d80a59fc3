"""Gathering what the HTML report shows."""

from collections.abc import Callable
from pathlib import Path

from divsvc.arguments import PathLike, Reference
from divsvc.checks import counted
from divsvc.errors import NotFoundError, OptionError
from divsvc.report import page
from divsvc.service.output_files import replacing
from divsvc.service.tuning.stored_answers import read_answer
from divsvc.service.tuning.tuning import Tuning, curves_to_draw
from divsvc.storage import tunings
from divsvc.storage.database import Database
from divsvc.storage.feature_sets import FEATURE_SETS
from divsvc.storage.pools import POOLS, PoolRecord
from divsvc.storage.session import Session
from divsvc.storage.splits import SPLITS
from divsvc.storage.tunings import TUNINGS, TuningRecord

LONGEST_SETTINGS = 1_000  # characters; a call with more, such as a table of exclusions, fetches its settings


def write_report(
    database: Database,
    path: PathLike,
    tuning: Reference | None,
    pool: Reference | None,
    tune: Callable[[int], Tuning],
) -> Path:
    """`tune` makes a tuning of a pool, should there be none."""
    with replacing(database, path) as unfinished:
        with database.read() as session:
            found = _tuning_or_pool(session, tuning, pool)
        record = found if isinstance(found, TuningRecord) else tune(found.id).record
        with database.read() as session:
            report = _gather(session, Tuning(database, session, record))
        unfinished.write_text(page.render(report), "utf-8")
    return Path(path).expanduser()


def _tuning_or_pool(session: Session, tuning: Reference | None, pool: Reference | None) -> TuningRecord | PoolRecord:
    """The tuning named, or else the newest; or else the pool that needs one."""
    named_pool = None if pool is None else POOLS.find(session, pool)
    if tuning is not None:
        record = TUNINGS.find(session, tuning)
        if named_pool is not None and named_pool.id != record.pool_id:
            raise OptionError(f"the tuning {record.label} is not of the pool {named_pool.label}; give only one of them")
        return record
    found = tunings.newest(session, named_pool) or named_pool or next(reversed(POOLS.where(session)), None)
    if found is None:
        raise NotFoundError("there is no pool to report on; `divsvc pool` makes one")
    return found


def _gather(session: Session, tuning: Tuning) -> page.Report:
    record = tuning.record
    pool = POOLS.find(session, record.pool_id)
    features = FEATURE_SETS.find(session, record.feature_set_id)
    split = None if pool.split_id is None else SPLITS.find(session, pool.split_id)
    owners = f"for each of {counted(pool.lists, 'user')}" if pool.is_personal else "for everyone"
    origins = {
        "Data": ", ".join(tunings.sources(session, record)),
        "Split": f"{split.label} ({split.settings_in_words})" if split else "none, so accuracy is not measured",
        "Ranker": f"{pool.source}, in the pool {pool.label}: {pool.candidates / pool.lists:,.0f} candidates {owners}",
        "Features": f"{features.label} ({', '.join(features.blocks)})",
        "Lists": f"of {counted(record.parameters['k'], 'item')}",
    }
    return page.Report(
        pool=pool.name,
        created_at=record.created_at,
        origins=origins,
        call=_call(tuning, pool),
        is_on_split=split is not None,
        metric=record.parameters["metric"],
        answer=read_answer(record),
        curves=curves_to_draw(tuning),
        variance_spectrum=features.variance_spectrum,
        blocks=features.blocks,
    )


def _call(tuning: Tuning, pool: PoolRecord) -> str:
    """Python that makes the chosen lists. `repr` keeps users' text inside its quotes."""
    settings = ", ".join(f"{name}={value!r}" for name, value in tuning.settings.items())
    if len(settings) > LONGEST_SETTINGS:
        settings = f"**svc.tuning({tuning.record.label!r}).settings"
    return f"svc.rerank({pool.label!r}, {settings})"
