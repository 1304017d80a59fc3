"""Keeping a file's schema current: tables from migrations/, views and macros from sql/."""

import re
import zlib
from enum import Enum, auto
from functools import cache
from pathlib import Path

import duckdb

import divsvc
from divsvc.errors import StorageError
from divsvc.storage.public_views import create_item_id_macro, create_public_views, get_id_types
from divsvc.storage.session import CATALOG, INTERNAL_SCHEMA, Session, identifier, to_json


class State(Enum):
    """How far a file's schema is behind this version's."""

    CURRENT = auto()
    STALE_VIEWS = auto()
    STALE_TABLES = auto()


def folder(name: str) -> Path:
    """sql/ or migrations/: inside the installed package, or beside it in a checkout."""
    package = Path(divsvc.__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name


@cache
def revisions() -> list[str]:
    """Oldest first, from the file names, so that Alembic is imported only when there is work for it."""
    return sorted(path.name.split("_")[0] for path in (folder("migrations") / "versions").glob("[0-9]*.py"))


@cache
def definitions() -> dict[str, str]:
    """The SQL of each view and macro, by its name."""
    return {path.stem: path.read_text("utf-8") for path in sorted(folder("sql").glob("*/*.sql"))}


def _digest() -> str:
    return str(zlib.crc32("".join(definitions().values()).encode()))


def _meta(session: Session) -> dict[str, str]:
    return dict(session.rows("FROM divsvc_meta UNION ALL SELECT 'revision', version_num FROM alembic_version"))


def state(session: Session, path: Path) -> State:
    """How far behind the file is. Refuses one that isn't divsvc's, or is from a newer version."""
    try:
        meta = _meta(session)
    except duckdb.CatalogException:
        raise StorageError(f"{path} is not a divsvc database, and is left as it is; choose another path") from None
    if meta.get("revision") not in revisions():
        raise StorageError(
            f"{path} was written by a newer divsvc ({meta.get('package_version')}, format {meta.get('revision')}) "
            f"than this one ({divsvc.__version__}), and is left as it is; upgrade divsvc to open it"
        )
    if meta["revision"] != revisions()[-1]:
        return State.STALE_TABLES
    has_newer_views = _version_numbers(meta.get("package_version", "")) > _version_numbers(divsvc.__version__)
    if has_newer_views or meta.get("sql_digest") == _digest():
        return State.CURRENT
    return State.STALE_VIEWS


def _version_numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def require_current(session: Session, path: Path) -> None:
    if state(session, path) is State.STALE_TABLES:
        raise StorageError(f"{path} has an older format; open it again, with write access, to upgrade it")


def upgrade(session: Session) -> None:
    """Bring the tables, views and macros up to this version's."""
    migrate(session, "head")
    _refresh_views(session)


def migrate(session: Session, revision: str) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": session.transaction})
    config.set_main_option("script_location", str(folder("migrations")).replace("%", "%%"))
    session.run("USE main")
    command.upgrade(config, revision)


def sync_public_views(session: Session) -> None:
    """Before a commit: recreate the public views if the transaction changed the type of the user or item ids."""
    id_types = get_id_types(session)
    if _meta(session).get("id_types") != to_json(id_types):
        create_item_id_macro(session, id_types)
        create_public_views(session, id_types)
        session.run("DELETE FROM divsvc_meta WHERE key = 'id_types'")
        session.add("divsvc_meta", key="id_types", value=to_json(id_types))


def _refresh_views(session: Session) -> None:
    """Replace the views and macros that divsvc made, and touch no others."""
    ours = set(_meta(session).get("sql_objects", "").split())
    present = _relations(session)
    wanted = set(definitions())
    taken = (wanted & set(present)) - ours
    if taken:
        name = min(taken)
        raise StorageError(f"this version of divsvc needs the name {name}; rename your own {name} first")
    for name in (ours & set(present)) - wanted:
        for schema_name in (INTERNAL_SCHEMA, "main"):
            session.run(f"DROP {present[name]} IF EXISTS {schema_name}.{identifier(name)}")
    session.run(f"USE {CATALOG}.{INTERNAL_SCHEMA}")
    create_item_id_macro(session, get_id_types(session))
    for name in _in_dependency_order():
        # A view binds to the relations of its own schema. A macro binds to its caller's, so one serves both schemas.
        session.run(definitions()[name].replace(f"MACRO {name}(", f"MACRO main.{name}(", 1))
    session.run("DELETE FROM divsvc_meta")
    session.add("divsvc_meta", key="package_version", value=divsvc.__version__)
    session.add("divsvc_meta", key="sql_digest", value=_digest())
    session.add("divsvc_meta", key="sql_objects", value=" ".join(definitions()))
    sync_public_views(session)


def _relations(session: Session) -> dict[str, str]:
    """The tables, views and table macros that the file has, each with its kind."""
    query = """
        SELECT table_name, table_type FROM information_schema.tables
        WHERE table_catalog = $1 AND table_schema = 'main'
        UNION ALL
        SELECT function_name, 'MACRO TABLE' FROM duckdb_functions()
        WHERE database_name = $1 AND schema_name = 'main' AND function_type = 'table_macro'
    """
    return dict(session.rows(query, [CATALOG]))


def _in_dependency_order() -> list[str]:
    """The views and macros, each after those that it names."""
    from graphlib import TopologicalSorter

    dependencies = {}
    for name, sql in definitions().items():
        statement = sql.partition("COMMENT ON")[0]
        words = set(re.findall(r"\w+", statement))
        dependencies[name] = (words & set(definitions())) - {name}
    return list(TopologicalSorter(dependencies).static_order())
