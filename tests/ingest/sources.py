"""Reading a source's raw cells, for tests."""

from divsvc.ingest.sources import open_source

ITEMS = {"itemid", "id", "title", "category", "genres"}
PAIRS = {"userid", "user", "itemid", "item", "id", "score", "rating", "rank", "timestamp"}


def cells(given, known=PAIRS, by_position=False):
    """The named columns, as lists."""
    source = open_source(given, known, by_position)
    places = [place for place, name in enumerate(source.header) if name]
    columns = {source.header[place]: [] for place in places}
    for batch in source.batches(places):
        for values, column in zip(columns.values(), batch, strict=True):
            values += column.to_pylist()
    return columns


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
