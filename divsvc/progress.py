"""Progress bars on standard error, shown only to a person at a terminal or in a notebook."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Protocol

from divsvc.errors import printable


class Update(Protocol):
    """Moves a bar on by `advance`, or sets its `total`."""

    def __call__(self, *, advance: float | None = None, total: float | None = None) -> None: ...


@contextmanager
def progress(what: str, total: float | None = None) -> Iterator[Update]:
    """Show a bar, titled `what`, for as long as the block lasts."""
    if not _is_watched():
        yield _ignore
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(printable(what)), total=total)
        yield partial(bar.update, task)


def _is_watched() -> bool:
    at_terminal = sys.stderr is not None and sys.stderr.isatty()
    return at_terminal or "ipywidgets" in sys.modules


def _ignore(*, advance: float | None = None, total: float | None = None) -> None:
    pass
