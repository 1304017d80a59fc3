"""Making a feature set: computed first, then written."""

from collections.abc import Mapping

from divsvc import checks
from divsvc.errors import OptionError
from divsvc.features import build
from divsvc.features.given import embedding_block
from divsvc.features.recipe import Recipe, asked_blocks, check_parameters
from divsvc.service.buffering import buffer_argument
from divsvc.service.data.feature_set import FeatureSet
from divsvc.storage import items
from divsvc.storage.database import Database
from divsvc.storage.feature_sets import FEATURE_SETS
from divsvc.storage.session import Session


def build_features(
    database: Database,
    name: str,
    preset: str | None,
    *,
    components: int | Mapping[str, int] | None,
    weights: Mapping[str, float] | None,
    embeddings: object,
) -> FeatureSet:
    name = checks.label("name", name)
    embeddings = buffer_argument(embeddings)

    def prepare(session: Session) -> tuple[build.Built, list[str]]:
        session.track(FEATURE_SETS.newest, name)  # a load may build it from newer ratings meanwhile
        default_preset = build.usual_preset(session) if embeddings is None else "embedding"
        chosen_preset = default_preset if preset is None else preset
        recipe = check_parameters(chosen_preset, components, weights, items.attribute_names(session))
        block = None
        notes: list[str] = []
        if embeddings is not None:
            _require_use_for_embeddings(name, recipe)
            block, notes = embedding_block(session, embeddings, recipe["components"]["embedding"])
        built = build.build(session, recipe, embedding=block)
        build.require_blocks(built, asked_blocks(chosen_preset, components, weights))
        return built, notes

    def commit(session: Session, prepared: tuple[build.Built, list[str]]) -> FeatureSet:
        built, notes = prepared
        return FeatureSet(database, build.store(session, name, built), notes)

    return database.write_if_unchanged(prepare, commit)


def _require_use_for_embeddings(name: str, recipe: Recipe) -> None:
    if name == "default":
        raise OptionError(
            "the feature set 'default' follows the catalogue's own embeddings, which `load_items` takes; "
            "give a set of other embeddings another name"
        )
    if not recipe["weights"].get("embedding"):
        raise OptionError(
            "embeddings are given, but have no weight; leave out the preset, "
            "or use the preset 'default' with weights={'embedding': 1}"
        )
