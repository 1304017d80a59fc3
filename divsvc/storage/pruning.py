"""Finding the versions that nothing needs any more, and deleting their rows."""

from dataclasses import dataclass

from divsvc.storage.compaction import ForeignKey, Table, foreign_keys
from divsvc.storage.session import CATALOG, Session, identifier, now


@dataclass(frozen=True)
class Kind:
    """A kind of named, versioned thing.

    Attributes:
        table: The table with one row for each version.
        id_column: Its key, which has the same name in the tables below.
        parts: The tables whose rows go when their version does.
        needed_by: The tables that keep a version alive, each with the kind that its own rows belong to.
        layers: A query of each `version` and each `layer`: another version that stores some of its rows.
    """

    table: str
    id_column: str
    parts: list[str]
    needed_by: dict[str, "Kind"]
    layers: str | None = None


_RUN_LAYERS = """
    WITH replacements AS (
        SELECT lineage_id, run_id, lead(run_id, 1, 2147483647) OVER (PARTITION BY lineage_id, user_id ORDER BY run_id)
            AS replaced_in
        FROM merged_lists
    ),
    spans AS (SELECT lineage_id, run_id AS layer, max(replaced_in) AS replaced_in FROM replacements GROUP BY ALL)
    SELECT run_id AS version, layer FROM runs JOIN spans USING (lineage_id)
    WHERE layer <= run_id AND run_id < replaced_in AND remnant IS NOT true
    UNION ALL
    SELECT run_id, base_run_id FROM runs WHERE base_run_id NOTNULL AND remnant IS NOT true
"""

# `publications`, `run_metrics`, `metric_means` and `metric_changes` are no parts of a run: they outlive it.
RUNS = Kind(
    table="runs",
    id_column="run_id",
    parts=[
        "results",
        "run_lists",
        "run_exclusions",
        "run_shown",
        "list_metrics",
        "own_list_metrics",
        "merged_lists",
        "exposure_limits",
        "exposure_prices",
        "exposure_costs",
    ],
    needed_by={},
    layers=_RUN_LAYERS,
)
TUNINGS = Kind(table="tunings", id_column="tuning_id", parts=["tuning_points"], needed_by={})
POOLS = Kind(table="pools", id_column="pool_id", parts=["candidates"], needed_by={"runs": RUNS, "tunings": TUNINGS})
FEATURE_SETS = Kind(
    table="feature_sets",
    id_column="feature_set_id",
    parts=["item_features", "feature_fits", "feature_deltas"],
    needed_by={"runs": RUNS, "run_metrics": RUNS, "tunings": TUNINGS},
    layers="SELECT feature_set_id AS version, layer_id AS layer FROM feature_layers",
)
SPLITS = Kind(
    table="splits",
    id_column="split_id",
    parts=["split_ratings", "missing_events"],
    needed_by={"pools": POOLS, "feature_sets": FEATURE_SETS},
)

KINDS = [RUNS, TUNINGS, POOLS, FEATURE_SETS, SPLITS]  # each comes before those that it needs

# Of lists that were evaluated as a table, and so are no run, only each user's values are ever removed.
TABLE_MEASUREMENTS = "table_measurements"
PER_USER_TABLES = ["list_metrics", "own_list_metrics"]


@dataclass(frozen=True)
class Version:
    id: int
    label: str  # as in "home:3"


def unneeded(session: Session, keep: int) -> dict[str, list[Version]]:
    """By table: all but each name's newest `keep` versions, its last `keep` published ones, and what those need."""
    wanted = {kind.table: _newest(session, kind, max(keep, 1)) for kind in KINDS if kind is not RUNS}
    wanted[RUNS.table] = _newest(session, RUNS, keep) | _last_published(session, keep)
    found = _needed_by_none(session, wanted)
    measurements = _older_table_measurements(session, keep)
    if measurements:
        found[TABLE_MEASUREMENTS] = measurements
    return found


def of_name(session: Session, table: str, name: str) -> tuple[dict[str, list[Version]], list[str]]:
    """By table, a name's versions that can go; and the labels of those that something else needs."""
    wanted = {kind.table: {version.id for version in _versions(session, kind)} for kind in KINDS}
    (kind,) = (kind for kind in KINDS if kind.table == table)
    named = _ids(session, f"SELECT {kind.id_column} FROM {table} WHERE name = ?", name)
    wanted[table] -= named
    found = _needed_by_none(session, wanted)
    needed = named - {version.id for version in found[table]}
    return found, [version.label for version in _versions(session, kind) if version.id in needed]


def delete(session: Session, versions: dict[str, list[Version]]) -> None:
    """Delete the versions with their parts, and note their names in `pruned_versions`."""
    pruned_at = now()
    _mark_remnants(session, [version.id for version in versions[RUNS.table]])
    for kind in KINDS:
        ids = [version.id for version in versions[kind.table]]
        if not ids:
            continue
        session.run(
            f"""
            INSERT INTO pruned_versions (kind, id, name, version, created_at, pruned_at)
            SELECT ?, {kind.id_column}, name, version, created_at, ? FROM {kind.table} WHERE {kind.id_column} IN ?
            """,
            [kind.table, pruned_at, ids],
        )
        for table in [kind.table, *kind.parts]:
            session.run(f"DELETE FROM {table} WHERE {kind.id_column} IN ?", [ids])
    if TABLE_MEASUREMENTS in versions:
        for table in PER_USER_TABLES:
            ids = [measurement.id for measurement in versions[TABLE_MEASUREMENTS]]
            session.run(f"DELETE FROM {table} WHERE measurement_id IN ?", [ids])


def has_free_space(session: Session) -> bool:
    """Whether rewriting the file would make it smaller. Even a new one has a few free blocks."""
    return session.value("SELECT max(free_blocks) > 4 FROM pragma_database_size()")


def _needed_by_none(session: Session, wanted: dict[str, set[int]]) -> dict[str, list[Version]]:
    """By table, the versions that are not wanted, and that no version that stays needs."""
    kept: dict[str, set[int]] = {}
    found: dict[str, list[Version]] = {}
    users_keys = foreign_keys(session)
    for kind in KINDS:
        needed = wanted[kind.table] | _referred_to(session, kind, users_keys)
        for table, owner in kind.needed_by.items():
            query = f"SELECT DISTINCT {kind.id_column} FROM {table} WHERE {owner.id_column} IN ?"
            needed |= _ids(session, query, list(kept[owner.table]))
        if kind.layers:
            needed |= _ids(session, f"SELECT DISTINCT layer FROM ({kind.layers}) WHERE version IN ?", list(needed))
        kept[kind.table] = needed
        found[kind.table] = [version for version in _versions(session, kind) if version.id not in needed]
    return found


def _mark_remnants(session: Session, removed_runs: list[int]) -> None:
    """A run that stays only for its own lists is no version any more, once another of its layers goes."""
    session.run(
        f"UPDATE runs SET remnant = true WHERE run_id IN (SELECT version FROM ({_RUN_LAYERS}) WHERE layer IN ?)",
        [removed_runs],
    )
    session.run(
        """
        DELETE FROM merged_lists WHERE lineage_id NOT IN (
            SELECT lineage_id FROM runs WHERE lineage_id NOTNULL AND remnant IS NOT true AND run_id NOT IN ?
        )
        """,
        [removed_runs],
    )


def _ids(session: Session, query: str, *parameters: object) -> set[int]:
    return {number for (number,) in session.rows(query, parameters) if number is not None}


def _versions(session: Session, kind: Kind) -> list[Version]:
    rows = session.rows(f"SELECT {kind.id_column}, name || ':' || version FROM {kind.table} ORDER BY name, version")
    return [Version(number, label) for number, label in rows]


def _newest(session: Session, kind: Kind, count: int) -> set[int]:
    query = f"""
        SELECT {kind.id_column} FROM {kind.table} {"WHERE remnant IS NOT true" if kind is RUNS else ""}
        QUALIFY row_number() OVER (PARTITION BY name ORDER BY version DESC) <= ?
    """
    return _ids(session, query, count)


def _older_table_measurements(session: Session, keep: int) -> list[Version]:
    """All but the newest `keep` under each label, of those that still have their users' values."""
    query = """
        SELECT measurement_id, label || ' (measurement ' || measurement_id || ')'
        FROM (SELECT DISTINCT measurement_id, label FROM list_metrics WHERE run_id IS NULL)
        QUALIFY row_number() OVER (PARTITION BY label ORDER BY measurement_id DESC) > ?
        ORDER BY label, measurement_id
    """
    return [Version(number, label) for number, label in session.rows(query, [keep])]


def _last_published(session: Session, count: int) -> set[int]:
    """The runs that each name served last, and always the one that it serves now."""
    query = """
        SELECT run_id FROM publications SEMI JOIN (FROM runs WHERE remnant IS NOT true) USING (run_id)
        GROUP BY name, run_id
        QUALIFY row_number() OVER (PARTITION BY name ORDER BY max(publication_id) DESC) <= ?
        UNION
        SELECT run_id FROM published_runs
    """
    return _ids(session, query, count)


def _referred_to(session: Session, kind: Kind, users_keys: dict[Table, list[ForeignKey]]) -> set[int]:
    """The versions that a user's own table refers to, which DuckDB would refuse to delete."""
    ids: set[int] = set()
    for table, keys in users_keys.items():
        for key in keys:
            if key.parent == Table("main", kind.table):
                (column,) = key.columns
                ids |= _ids(session, f"SELECT DISTINCT {identifier(column)} FROM {table.within(CATALOG)}")
    return ids
