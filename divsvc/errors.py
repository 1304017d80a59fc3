"""The errors that divsvc raises. A call that raises one has written nothing."""

import re

# Control characters, line separators, overrides of the writing direction, and surrogates, which can't be encoded.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# A message about a file may quote a database's URL that was given in its place. A path has one slash there.
_PASSWORD_PARAMETER = re.compile(r"(\b\w*password=)\S*", re.IGNORECASE)
_PASSWORD_BEFORE_HOST = re.compile(r"((?:://|postgres[\w+]*:/)[^\s:/]*:)\S*(?=@)", re.IGNORECASE)


def redact_passwords(text: str) -> str:
    """Parameters go first, since an @ in one would be taken for the end of the credentials."""
    return _PASSWORD_BEFORE_HOST.sub(r"\1***", _PASSWORD_PARAMETER.sub(r"\1***", text))


def printable(text: str, keep: str = "") -> str:
    """The text with control characters, but for those in `keep`, spelt out, so that it can't drive a terminal."""

    def spelt_out(match: re.Match[str]) -> str:
        character = match.group()
        return character if character in keep else character.encode("unicode_escape").decode()

    return _UNPRINTABLE.sub(spelt_out, text)


class DivsvcError(Exception):
    """Base of every error that divsvc raises on purpose. Its text is one line, safe to print or log."""

    def __init__(self, message: object = "") -> None:
        super().__init__(printable(redact_passwords(str(message))))


class OptionError(DivsvcError, ValueError):
    """An argument, option or rule is not valid."""


class DataError(DivsvcError, ValueError):
    """A file, table or array holds something that can't be used."""


class LimitError(DivsvcError, ValueError):
    """The input is past one of the limits in `divsvc.limits`."""


class NotFoundError(DivsvcError, LookupError):
    """A named file, pool, run, feature set, split, user or item does not exist."""


class InfeasibleError(DivsvcError):
    """No list meets the rules."""


class StorageError(DivsvcError):
    """The database can't be opened, read or written."""


class BusyError(StorageError):
    """Another program holds the database for writing."""
