"""divsvc's tables, as they are after the last migration.

Only migrations/ changes a database, and a test holds these declarations to what it builds. This package imports
SQLAlchemy, so only code that writes may import it.
"""

from divsvc.storage.tables import catalogue, exposure, features, inputs, lists, loading, measurements, shown
from divsvc.storage.tables.columns import metadata

__all__ = ["catalogue", "exposure", "features", "inputs", "lists", "loading", "measurements", "metadata", "shown"]
