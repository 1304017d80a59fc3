"""A file, on disk or in a zip, as bytes or as text."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, NamedTuple, cast

from divsvc import checks, limits
from divsvc.arguments import PathLike
from divsvc.errors import DataError, NotFoundError

SAMPLE_BYTES = 8 * 2**20
ENCRYPTED_FLAG = 1
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")


class File(NamedTuple):
    path: Path
    member: str | None = None  # its name inside the zip at `path`

    def __str__(self) -> str:
        if self.member is None:
            return str(self.path)
        return f"{self.member} in {self.path}"

    @property
    def inner(self) -> PurePosixPath:
        """Its path inside the zip, or else on disk."""
        return PurePosixPath(self.member or self.path.as_posix())

    @property
    def suffix(self) -> str:
        """In lower case, and without a final .gz."""
        return PurePosixPath(self.inner.name.lower().removesuffix(".gz")).suffix

    @property
    def is_packed(self) -> bool:
        return self.member is not None or self.path.suffix.lower() == ".gz"

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The unpacked bytes. A failure to read or decode them is raised as a DataError."""
        try:
            with ExitStack() as stack:
                stream: IO[bytes] = stack.enter_context(self.path.open("rb"))
                if self.member is not None:
                    archive = stack.enter_context(zipfile.ZipFile(stream))
                    stream = stack.enter_context(archive.open(self.member))
                if self.inner.suffix.lower() == ".gz":
                    stream = cast(IO[bytes], stack.enter_context(gzip.open(stream)))
                yield stream
        except UnicodeError as error:
            raise DataError(f"{self} is not text in one encoding ({error}); save it as UTF-8") from None
        except (OSError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
            reason = getattr(error, "strerror", None) or error
            raise DataError(f"{self} can't be read: {reason}") from None

    def head(self, size: int) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def content(self) -> bytes:
        blocks = []
        size = 0
        with self.open() as stream:
            while block := stream.read(SAMPLE_BYTES):
                size += len(block)
                self.check_size(size)
                blocks.append(block)
        return b"".join(blocks)

    def check_size(self, size: int) -> None:
        checks.within(f"the unpacked size of {self}", size, limits.UNPACKED_BYTES)

    def encoding(self) -> str:
        import chardet

        sample = self.head(SAMPLE_BYTES)
        detected = chardet.detect(
            sample, max_bytes=SAMPLE_BYTES, include_encodings=ENCODINGS, no_match_encoding="utf-8"
        )
        if detected["encoding"] is None:
            raise DataError(
                f"{self} holds NUL or control bytes, and is not text in UTF-8, Windows-1252, or UTF-16 with a "
                "byte-order mark; save it as UTF-8"
            )
        return detected["encoding"]

    @contextmanager
    def text(self, encoding: str) -> Iterator[IO[str]]:
        with self.open() as stream:
            yield io.TextIOWrapper(stream, encoding)


def existing(path: PathLike) -> Path:
    found = Path(path).expanduser()
    if not found.exists():
        raise NotFoundError(f"there is no file or folder at {found}")
    return found


def files_in(path: Path) -> list[File]:
    """The files of a zip, or of a folder and the folders in it, less the hidden ones."""
    if path.is_dir():
        entries = sorted([*path.glob("*"), *path.glob("*/*")])
        return [File(entry) for entry in entries if entry.is_file() and not is_hidden(entry.relative_to(path))]
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
    except (OSError, zipfile.BadZipFile) as error:
        raise DataError(f"{path} is not a folder or a whole zip: {error}") from None
    File(path).check_size(sum(member.file_size for member in members))
    if any(member.flag_bits & ENCRYPTED_FLAG for member in members):
        raise DataError(f"{path} has a password; unpack it first")
    return [File(path, member.filename) for member in members if not is_hidden(PurePosixPath(member.filename))]


def is_hidden(relative: PurePath) -> bool:
    """Whether it is what a Mac or Spark adds, such as .DS_Store or _SUCCESS. A partition such as _day=1 is not."""
    return any(part.startswith(".") or (part.startswith("_") and "=" not in part) for part in relative.parts)
