"""Loading data, with the feature set and the pool that make it usable at once, in one transaction."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, get_args

from divsvc import checks
from divsvc.arguments import ColumnNames, OnUnknown, PathLike, TableSource
from divsvc.features import build, fits
from divsvc.features.recipe import Recipe, asked_blocks, check_parameters, stored_recipe
from divsvc.ingest import download
from divsvc.ingest.editions import Edition
from divsvc.ingest.item_table import ItemOptions
from divsvc.ingest.items import ItemsEdition
from divsvc.ingest.movielens import MovieLens
from divsvc.ingest.ratings import RatingsEdition
from divsvc.ingest.sources import reusable
from divsvc.pools import scorers
from divsvc.pools.builder import PoolBuilder
from divsvc.pools.exclusions import Exclusions
from divsvc.progress import progress
from divsvc.service.data.loaded import Loaded
from divsvc.service.runs.refilling import after_retiring
from divsvc.storage import appends, data_versions, loads
from divsvc.storage.database import Database, SkipWrite
from divsvc.storage.feature_sets import FEATURE_SETS
from divsvc.storage.loads import DataTable, Sizes
from divsvc.storage.pools import POOLS
from divsvc.storage.session import Session

POPULAR_SIZE = 50

# Gives the recipe that the default features are to have, or None for the one that they have.
ChooseRecipe = Callable[[Session], Recipe | None]


class _PreparedLoad(NamedTuple):
    edition: Edition
    changed: list[DataTable]
    before: Sizes


def load_movielens(database: Database, source: PathLike, update: bool, preset: str | None) -> Loaded:
    recipe = None if preset is None else check_parameters(preset)
    path = download.locate(source, refresh=update)
    return _load(database, lambda session: MovieLens(session, path), update, lambda _: recipe)


def load_items(
    database: Database, source: TableSource, options: ItemOptions, components: int | None, update: bool
) -> Loaded:
    table = reusable(source)
    preset_before = None

    def read(session: Session) -> Edition:
        nonlocal preset_before
        preset_before = build.usual_preset(session)
        return ItemsEdition(session, table, options)

    def choose_recipe(session: Session) -> Recipe | None:
        """The default features keep their recipe, unless these are the first embeddings."""
        preset = build.usual_preset(session)
        if preset == preset_before and components is None and _default_recipe(session) is not None:
            return None
        return check_parameters(preset, components)

    return _load(database, read, update, choose_recipe, components)


def load_ratings(
    database: Database, source: TableSource, columns: ColumnNames | None, update: bool, on_unknown: OnUnknown
) -> Loaded:
    checks.choice("on_unknown", on_unknown, get_args(OnUnknown))
    table = reusable(source)
    return _load(database, lambda session: RatingsEdition(session, table, columns, on_unknown), update, lambda _: None)


def _load(
    database: Database,
    read: Callable[[Session], Edition],
    update: bool,
    choose_recipe: ChooseRecipe,
    components: int | None = None,
) -> Loaded:
    def prepare(session: Session) -> _PreparedLoad | SkipWrite[Loaded]:
        before = loads.sizes(session)
        edition = read(session)
        data_versions.track_tables(session, edition.tables)
        if "items" in edition.tables:
            data_versions.track_tables(session, data_versions.CATALOGUE_TABLES)
        changed = edition.changes(session, update)
        if not changed and choose_recipe(session) in (None, _default_recipe(session)):
            return SkipWrite(_result(session, edition, changed, before))
        return _PreparedLoad(edition, changed, before)

    def commit(session: Session, prepared: _PreparedLoad) -> Loaded:
        edition, changed, before = prepared
        outdates_features = _outdates_features(session, edition, changed)
        if changed:
            edition.store(session, changed)
        if "ratings" in changed:
            appends.forget_batches(session)
        _renew_features(session, outdates_features, choose_recipe(session), components)
        if "items" in changed or "ratings" in changed:
            renew_popular(session)
        notes = after_retiring(session) if edition.retired else []
        return _result(session, edition, changed, before, notes)

    with progress("Loading"):
        return database.write_if_unchanged(prepare, commit)


def _result(
    session: Session, edition: Edition, changed: list[DataTable], before: Sizes, notes: Sequence[str] = ()
) -> Loaded:
    return Loaded(
        edition.source,
        changed,
        edition.readings(),
        before=before,
        after=loads.sizes(session),
        retired=edition.retired,
        data_version=data_versions.current(session),
        notes=notes,
    )


def _default_recipe(session: Session) -> Recipe | None:
    default = FEATURE_SETS.newest(session, "default")
    return None if default is None else stored_recipe(default.parameters)


def _outdates_features(session: Session, edition: Edition, changed: list[DataTable]) -> bool:
    """Whether storing the edition would change something that the default features read."""
    default = FEATURE_SETS.newest(session, "default")
    if default is None:
        return True
    if isinstance(edition, ItemsEdition):
        # Every feature set keeps the items' genres, even if its vectors have none.
        return edition.changes_any(session, ["genres", *fits.encoded_blocks(default)])
    return changed != ["ratings"] or bool(default.parameters["weights"].get("taste"))


def _renew_features(session: Session, is_outdated: bool, asked: Recipe | None, components: int | None) -> None:
    current = _default_recipe(session)
    recipe = asked or current or check_parameters("default")
    if is_outdated or recipe != current:
        built = build.build(session, recipe)
        build.require_blocks(built, asked_blocks(recipe["preset"], components))
        build.store(session, "default", built)


def renew_popular(session: Session) -> None:
    """A new version of the pool `popular`, unless the user has made one of that name."""
    popular = POOLS.newest(session, "popular")
    if popular is not None and not popular.parameters.get("by_load"):
        return
    builder = PoolBuilder(session, "popularity", {"size": POPULAR_SIZE, "by_load": True}, None)
    scorers.by_popularity(session, builder, "popularity", POPULAR_SIZE, False, Exclusions())
    if builder.rows:
        builder.store(session, "popular")
