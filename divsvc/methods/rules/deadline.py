"""The deadline of one request, which the solver and the evaluation of expressions share. By default there is none."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_deadline = ContextVar("request deadline", default=math.inf)


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """After `seconds`, this thread gets a `LimitError` instead of a solver run or an expression's values."""
    token = _deadline.set(min(_deadline.get(), time.monotonic() + seconds))
    try:
        yield
    finally:
        _deadline.reset(token)


def get_remaining_seconds() -> float:
    return _deadline.get() - time.monotonic()
