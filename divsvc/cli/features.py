"""Commands that make and list feature sets."""

from typing import Annotated, cast

from typer import Argument, Option

from divsvc.cli import output
from divsvc.cli.options import Db, Format, existing, mapping, number
from divsvc.service.data.feature_calls import Preset
from divsvc.storage.feature_sets import LISTING


def features(
    name: Annotated[str, Argument(help="The feature set's name.")] = "default",
    preset: Annotated[str | None, Option(help="default, classic, or embedding (used if you have them).")] = None,
    components: Annotated[str | None, Option(help="A number, or by block as in tags=80,taste=16.")] = None,
    weights: Annotated[str | None, Option(help="By block or text attribute, as in year=0.25,description=1.")] = None,
    embeddings: Annotated[str | None, Option(help="A file of item_id and embedding, or a .npy matrix.")] = None,
    db: Db = None,
) -> None:
    """Build a new version of a feature set."""
    is_by_block = components is None or "=" in components
    sizes = mapping("--components", components, int) if is_by_block else number("--components", str(components), int)
    made = existing(db).build_features(
        name,
        cast(Preset | None, preset),
        components=sizes,
        weights=mapping("--weights", weights, float),
        embeddings=embeddings,
    )
    output.shown(made)


def feature_sets(
    name: Annotated[str | None, Argument(help="Only this name's.")] = None, format: Format = "table", db: Db = None
) -> None:
    """List the stored feature sets."""
    with existing(db).database.read() as session, session.query(LISTING, [name]) as result:
        output.query(result, format, hide=["changed_items"])
