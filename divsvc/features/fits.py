"""Storing a feature set's fit, and reading it back."""

from divsvc.features.blocks import Genres
from divsvc.features.recipe import USAGE_BLOCKS, stored_recipe, weighted_blocks
from divsvc.features.vectors import Fit, encoder_type
from divsvc.storage import feature_fits
from divsvc.storage.feature_fits import BlockFit
from divsvc.storage.feature_sets import FeatureSetRecord
from divsvc.storage.session import Session

OWN_EMBEDDINGS = "own_embeddings"  # in the parameters of a set that was given other embeddings than the catalogue's
_NOTHING_LEARNED = Genres()


def encoded_blocks(record: FeatureSetRecord) -> list[str]:
    """The blocks that a set makes from the catalogue's columns and attributes of the same names."""
    others = (*USAGE_BLOCKS, "embedding") if record.parameters.get(OWN_EMBEDDINGS) else USAGE_BLOCKS
    return [block for block in weighted_blocks(stored_recipe(record.parameters)) if block not in others]


def store(session: Session, record: FeatureSetRecord, fit: Fit, earlier: Fit | None = None) -> None:
    """A delta stores only the blocks that differ from the `earlier` fit, which it extends."""
    rows = []
    for block, positions in fit.positions.items():
        encoder = fit.encoders.get(block)
        if earlier is None or encoder is not earlier.encoders.get(block):
            learned = encoder or _NOTHING_LEARNED
            rows.append(BlockFit(block, positions, learned.labels, learned.numbers))
    feature_fits.add(session, record.id, rows)


def read(session: Session, record: FeatureSetRecord) -> Fit | None:
    """None for a set that 0.1.0 stored."""
    rows = {row.block: row for row in feature_fits.of_feature_set(session, record.id)}
    if not rows:
        return None
    recipe = stored_recipe(record.parameters)
    encoders = {}
    for block in encoded_blocks(record):
        row = rows[block]
        encoders[block] = encoder_type(recipe, block)(len(row.positions), row.labels, row.numbers)
    return Fit(recipe, encoders, {block: rows[block].positions for block in weighted_blocks(recipe)})
