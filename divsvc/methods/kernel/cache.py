"""Keeping compiled kernels on disk. Whatever is wrong with a file there, the kernel is compiled again.

A file's name says all that its code depends on, and nothing of paths, owners or times. So a folder that was filled
elsewhere serves, even if it is read-only, which numba's own cache refuses.
"""

import hashlib
import pickle
import re
import sys
import tempfile
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import numba
import numpy as np
from numba.core import caching, config, serialize
from numba.core.base import BaseContext
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.misc.appdirs import user_cache_dir

from divsvc.methods.kernel.processors import BASELINE, Processor, includes_baseline

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_PACKAGE = Path(__file__).parents[2]
_IMPORT = re.compile(r"^(?:from|import) (divsvc[\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


def source_digest(files: list[Path]) -> str:
    """A digest of these source files, and of every module of divsvc that they import, however indirectly."""
    found = set(files)
    unread = list(found)
    while unread:
        imported = _imported_files(unread.pop()) - found
        found |= imported
        unread.extend(imported)
    return hashlib.sha256(b"".join(sorted(map(_source, found)))).hexdigest()[:12]


@cache
def _source(file: Path) -> bytes:
    return file.read_bytes()


@cache
def _imported_files(file: Path) -> frozenset[Path]:
    paths = []
    for module, names in _IMPORT.findall(_source(file).decode()):
        path = _PACKAGE.parent.joinpath(*module.split("."))
        paths.append(path)
        paths.extend(path / name for name in re.findall(r"\w+", names))  # a name may be a module
    files = [source for path in paths for source in (path.with_suffix(".py"), path / "__init__.py")]
    return frozenset(source for source in files if source.is_file() and source != _PACKAGE / "__init__.py")


def cache_folders() -> list[Path]:
    """Where kernels are looked for. New ones go to the last."""
    chosen = Path(config.CACHE_DIR, "divsvc") if config.CACHE_DIR else _PACKAGE / "__pycache__" / "kernels"
    if is_writable(chosen):
        return [chosen]
    return [chosen, Path(user_cache_dir("numba", appauthor=False), "divsvc")]


def is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


class KernelCache(caching.NullCache):
    """One kernel's files, for numba's dispatcher. A file that can't be read or written is a miss.

    With `accepts_baseline`, code for the baseline processor serves where there is none for this one.
    """

    def __init__(self, name: str, accepts_baseline: bool) -> None:
        self.name = name
        self.accepts_baseline = accepts_baseline
        self.folders = cache_folders()
        self.is_kept = False  # whether the kernel was read from a file, or written to one

    def load_overload(self, signature: object, target: BaseContext) -> CompileResult | None:
        rtsys.initialize(target)  # all that loading needs; the rest of the compiler is slow to import
        processors = [_processor_of(target)]
        if self.accepts_baseline and includes_baseline():
            processors.append(BASELINE)
        for processor in processors:
            for folder in self.folders:
                payload = _read_checked(folder / self._file_name(processor, target))
                if payload is not None:
                    self.is_kept = True
                    return CompileResult._rebuild(target, *pickle.loads(payload))
        return None

    def save_overload(self, signature: object, compiled: CompileResult) -> None:
        if compiled.library.has_dynamic_globals:  # addresses in this process
            return
        target = compiled.target_context
        file = self.folders[-1] / self._file_name(_processor_of(target), target)
        payload = serialize.dumps(compiled._reduce())
        unfinished = file.with_suffix(f".{uuid.uuid4().hex[:12]}")
        with suppress(OSError):
            try:
                unfinished.write_bytes(hashlib.sha256(payload).digest() + payload)
                unfinished.replace(file)
                self.is_kept = True
            finally:
                unfinished.unlink(missing_ok=True)

    def _file_name(self, processor: Processor, target: BaseContext) -> str:
        system, _, _ = target.codegen().magic_tuple()
        versions = (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__)
        setting = repr((system, processor, versions, config.BOUNDSCHECK))
        return f"{self.name}.{processor.name}.{hashlib.sha256(setting.encode()).hexdigest()[:12]}.kernel"


def _processor_of(target: BaseContext) -> Processor:
    _, name, features = target.codegen().magic_tuple()
    return Processor(name, features)


def _read_checked(file: Path) -> bytes | None:
    """Damaged machine code can crash the process that loads it, so each file starts with a checksum."""
    try:
        content = file.read_bytes()
    except OSError:
        return None
    payload = content[_CHECKSUM_BYTES:]
    return payload if hashlib.sha256(payload).digest() == content[:_CHECKSUM_BYTES] else None
