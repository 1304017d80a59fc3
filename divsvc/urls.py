"""Telling a database's URL from a path, so that a password in it never reaches a message about a file."""

import re

# A path object has folded the two slashes into one.
_URL_START = re.compile(r"\s*([a-z][\w+.:-]+://|postgres[\w+]*:/)", re.IGNORECASE)
_KEYWORDS_WITH_PASSWORD = re.compile(r"\s*(\w+\s*=.*\s)?password\s*=")  # libpq's other form of connection string


def is_url(given: object) -> bool:
    """Whether it is a URL: as text, in a path object, or as SQLAlchemy's `URL`.

    Keyword/value text such as "host=db password=x" counts as one if it has a password.
    """
    if isinstance(given, str) or hasattr(given, "__fspath__"):
        return any(pattern.match(str(given)) for pattern in (_URL_START, _KEYWORDS_WITH_PASSWORD))
    return hasattr(type(given), "render_as_string")
