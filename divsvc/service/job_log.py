"""Running each call that writes as a job, and saying through `logging` what it has done."""

import logging
import time
from collections.abc import Callable
from functools import wraps
from typing import Concatenate

from divsvc.errors import printable
from divsvc.service.state import ServiceState

logger = logging.getLogger("divsvc")


def logged[Self: ServiceState, **P, T](call: Callable[Concatenate[Self, P], T]) -> Callable[Concatenate[Self, P], T]:
    """Run the call within `Database.start_job`, and log its time, headline and notes at INFO, unless it raises."""

    @wraps(call)
    def run(self: Self, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        start = time.monotonic()
        with self.database.start_job():
            result = call(self, *arguments, **keywords)
        if logger.isEnabledFor(logging.INFO):
            words = [getattr(result, "headline", None) or f"wrote {result}", *getattr(result, "notes", ())]
            logger.info("%s took %.2f s: %s", call.__name__, time.monotonic() - start, printable(" | ".join(words)))
        return result

    return run
