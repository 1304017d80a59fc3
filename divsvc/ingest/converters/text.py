"""Columns of text."""

import pyarrow as pa
import pyarrow.compute as pc

from divsvc.ingest.cells import NO_TEXT, Converter, is_list, is_text, without_markers


class Text(Converter):
    def convert(self, cells: pa.Array) -> pa.Array:
        if is_list(cells):  # words, as RecBole keeps a title
            return pc.binary_join(cells.cast(pa.list_(pa.string())), " ")
        if is_text(cells):
            return pc.if_else(pc.equal(cells, r"\N"), NO_TEXT, cells)
        return without_markers(cells)
