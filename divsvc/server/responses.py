"""JSON answers, and the status and text that each error gets."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import Response

from divsvc.errors import DivsvcError, InfeasibleError, LimitError, NotFoundError, StorageError
from divsvc.storage.database_file import StaleMountError

LONGEST_MESSAGE = 1_000  # characters; one may quote what was sent

_STATUSES = {NotFoundError: 404, InfeasibleError: 422, LimitError: 422}
_encode = msgspec.json.Encoder().encode


@dataclass(slots=True)
class Problem:
    """Why a request was not answered."""

    error: str


def json_response(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(_encode(content), status, headers, "application/json")


def error_response(error: Exception) -> Response:
    """The text of a failure that is not the request's fault may hold a path, so it goes to the log alone."""
    if isinstance(error, HTTPException):
        return json_response(Problem(error.detail), error.status_code, error.headers)
    if isinstance(error, StaleMountError):
        return json_response(Problem(f"the database file is stale; {StaleMountError.HINT}"), 503)
    if isinstance(error, StorageError):
        logging.getLogger("divsvc").error("%s", error)
        return json_response(Problem("the database can't be read now; the server's log says why"), 503)
    if isinstance(error, DivsvcError):
        return json_response(Problem(str(error)[:LONGEST_MESSAGE]), _STATUSES.get(type(error), 400))
    logging.getLogger("divsvc").error("A request failed", exc_info=error)
    return json_response(Problem("the server failed; its log says why"), 500)
