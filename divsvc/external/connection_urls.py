"""Parsing a PostgreSQL URL with libpq. No message quotes a URL: in a malformed one, any part may be the password."""

import re
from contextlib import suppress
from itertools import zip_longest
from urllib.parse import quote

import sqlalchemy as sa
from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from divsvc.errors import OptionError

EXAMPLE = "postgresql://user@host:5432/database"

_SCHEME = re.compile(r"postgres(ql)?(\+\w+)?", re.IGNORECASE)  # SQLAlchemy's URLs name a driver after the +
# For libpq, the credentials end at the first @ before any /, and the parameters start at the next ?.
_BEFORE_PARAMETERS = re.compile(r"(?:[^@/]*@)?(?P<location>[^?]*)")


def parse_url(url: str | sa.URL) -> dict[str, str]:
    """The URL's connection parameters, by libpq's keywords."""
    if not isinstance(url, str | sa.URL):
        raise OptionError(f"the database's URL must be text such as {EXAMPLE}, not {type(url).__name__}")
    scheme, _, address = (url.drivername, "", "") if isinstance(url, sa.URL) else url.strip().partition("://")
    if not _SCHEME.fullmatch(scheme):
        raise OptionError(f"PostgreSQL is the only supported database; give a URL such as {EXAMPLE}")
    with suppress(ProgrammingError, sa.exc.ArgumentError, UnicodeError):  # their messages quote the password
        conninfo = _build_conninfo(url) if isinstance(url, sa.URL) else f"postgresql://{address}"
        parameters = {keyword: str(value) for keyword, value in conninfo_to_dict(conninfo).items()}
        if re.fullmatch(r"[\d,]*", parameters.get("port", "")) and not _is_ambiguous(address):
            return parameters
    raise OptionError(
        f"the database's URL is malformed or ambiguous; write it as {EXAMPLE}?keyword=value with libpq's keywords, "
        "and percent-encode reserved characters in each part: @ as %40, / as %2F, & as %26, = as %3D, % as %25 and "
        "a space as %20"
    )


def format_label(parameters: dict[str, str]) -> str:
    """A URL of the user, hosts, ports and database alone, for messages."""
    hosts = parameters.get("host", parameters.get("hostaddr", "")).split(",")
    addresses = [
        (f"[{host}]" if ":" in host else quote(host, safe="")) + (f":{port}" if port else "")
        for host, port in zip_longest(hosts, parameters.get("port", "").split(","), fillvalue="")
    ]
    user = f"{quote(parameters['user'], safe='')}@" if "user" in parameters else ""
    return f"postgresql://{user}{','.join(addresses)}/{quote(parameters.get('dbname', ''), safe='')}"


def _build_conninfo(url: sa.URL) -> str:
    _, keywords = PGDialect_psycopg().create_connect_args(url)
    return make_conninfo(**keywords)


def _is_ambiguous(address: str) -> bool:
    """Whether libpq would read part of a password as a user, host or database, which errors and DNS queries show."""
    match = _BEFORE_PARAMETERS.match(address)
    assert match is not None
    has_unescaped_delimiter = "@" in match["location"] and ":" in match[0].rpartition("@")[0]
    has_misplaced_parameter = "password=" in match[0].lower()
    return has_unescaped_delimiter or has_misplaced_parameter or "\0" in address
