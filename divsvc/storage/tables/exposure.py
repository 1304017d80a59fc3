"""What a run's limits on exposure came to."""

from sqlalchemy import BigInteger, Double, Integer, String, Table

from divsvc.storage.tables import columns
from divsvc.storage.tables.columns import metadata, optional, required

exposure_limits = Table(
    "exposure_limits",
    metadata,
    columns.run_id(),
    required("limit_number", Integer, "The limit's place in the run's exposure, from 1"),
    optional("item_id", BigInteger, "The item, for a limit per item"),
    optional("item_key", String, "The item's text id, if any"),
    optional("attribute", String, "The attribute, for a limit per attribute"),
    optional("value", String, "Its value"),
    optional("at_most", BigInteger, "The cap, in lists or for a share in rows"),
    optional("at_least", BigInteger, "The floor, likewise"),
    required("shown", BigInteger, "The count that the limit bounds, with the lists that a merge left"),
    required("shortfall", BigInteger, "How far that is below a floor which gave way, or 0"),
    required("price", Double, "What the limit took off its items' relevance; negative for a floor"),
    comment="Each floor of a run's exposure, and each cap that has a price or whose items are shown",
)

exposure_prices = Table(
    "exposure_prices",
    metadata,
    columns.run_id(),
    columns.item_id(),
    optional("item_key", String, "The item's text id, if any"),
    required("price", Double, "What all limits and spread together took off its relevance"),
    comment="The items that have a price in a run",
)

exposure_costs = Table(
    "exposure_costs",
    metadata,
    columns.run_id(),
    required("score_kept", Double, "The mean over the lists that the run made"),
    required("unlimited_score_kept", Double, "The same without exposure and spread"),
    required("cost", Double, "The second less the first"),
    comment="What exposure and spread cost each run that has them",
)
