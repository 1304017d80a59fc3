"""Writing a file for a user, whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from divsvc.arguments import PathLike
from divsvc.errors import OptionError, StorageError
from divsvc.storage.database import Database
from divsvc.urls import is_url


@contextmanager
def replacing(database: Database, path: PathLike) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` only when whole."""
    if is_url(path):
        raise OptionError("path must be a local file, not a URL")
    target = Path(path).expanduser().resolve()
    own_files = [f"{database.path}{ending}" for ending in ("", ".wal", ".lock")]
    if target.suffix == ".duckdb" or str(target) in own_files:
        raise OptionError(f"{path} is a database's file; choose another path")
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise OptionError(f"{path} is not a file in an existing folder")
    unfinished = target.with_name(f".{os.urandom(4).hex()}-{target.name}")
    try:
        unfinished.touch(target.stat().st_mode if target.exists() else 0o666)
        yield unfinished
        unfinished.replace(target)
    except OSError as error:
        raise StorageError(f"can't write {path}: {error.strerror}") from None
    finally:
        unfinished.unlink(missing_ok=True)
