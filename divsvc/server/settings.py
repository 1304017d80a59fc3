"""Who may call a server."""

import hmac
import ipaddress
import os
from pathlib import Path

from divsvc.errors import OptionError

TOKEN_VARIABLE = "DIVSVC_TOKEN"
SHORTEST_TOKEN = 16


def read_token(file: Path | None) -> str | None:
    """From the file if one is given, or else from the environment."""
    try:
        token = os.environ.get(TOKEN_VARIABLE) if file is None else file.read_text("utf-8-sig", "replace")
    except OSError as error:
        raise OptionError(f"can't read the token from {file}: {error.strerror}") from None
    if token is None:
        return None
    token = token.strip()
    if len(token) < SHORTEST_TOKEN or not all("!" <= character <= "~" for character in token):
        raise OptionError(
            f"the token in {file or TOKEN_VARIABLE} must be {SHORTEST_TOKEN} or more ASCII characters with no space; "
            "`openssl rand -hex 32` makes one"
        )
    return token


def is_loopback(host: str) -> bool:
    """No name is looked up, as what it stands for could change."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def names_loopback(host_header: str) -> bool:
    is_ipv6 = host_header.startswith("[")
    host = host_header[1:].partition("]")[0] if is_ipv6 else host_header.partition(":")[0]
    return is_loopback(host)


def bears_token(authorization_header: bytes, token: str) -> bool:
    scheme, _, given = authorization_header.partition(b" ")
    return hmac.compare_digest(given.strip(), token.encode()) and scheme.lower() == b"bearer"
