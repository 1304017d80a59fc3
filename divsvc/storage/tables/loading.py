"""What loads remember: the catalogue's types and formats, and the batches of ratings."""

from sqlalchemy import Boolean, String, Table

from divsvc.storage.tables import columns
from divsvc.storage.tables.columns import metadata, optional, required

attribute_types = Table(
    "attribute_types",
    metadata,
    required("name", String, "The attribute"),
    required("type", String, "Of its values: text, integer, number, boolean, date or timestamp"),
    required("is_list", Boolean, "Whether an item has a list of them"),
    comment="The type to which each attribute's values in item_attributes cast",
)

column_formats = Table(
    "column_formats",
    metadata,
    optional("attribute", String, "The attribute; NULL for the genres"),
    optional("separator", String, "What stood between labels, besides |"),
    required("is_separator_given", Boolean, "Whether the user named it"),
    optional("decimal_mark", String, "The decimal mark that its numbers showed"),
    optional("is_day_first", Boolean, "Whether its dates had the day before the month"),
    optional("is_type_given", Boolean, "Whether the user named its type"),
    optional("unit", String, "The unit or currency that its numbers were written with"),
    comment="How the catalogue's columns were written, so that a few more rows are read in the same way",
)

rating_batches = Table(
    "rating_batches",
    metadata,
    required("fingerprint", String, "Of its rows, in any order and any format"),
    optional("label", String, "The name that it was given, if any"),
    required("aggregate", String, "How repeats of a pair were kept: last, count or sum"),
    required("source", String, "What was appended"),
    columns.created_at(),
    comment="The batches appended since the ratings were last loaded whole, so that none is added twice",
)
