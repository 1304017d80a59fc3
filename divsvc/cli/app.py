"""The commands: each public function of the modules below, in the order that `--help` lists them."""

import inspect
from typing import Annotated

import typer
from typer.core import TyperGroup

import divsvc
from divsvc.cli import analysis, demo, evaluation, features, housekeeping, loading, pools, runs, serving, tuning, warm
from divsvc.errors import redact_passwords


class RedactingGroup(TyperGroup):
    """A usage error quotes the argument, which may be a database's URL."""

    def invoke(self, ctx: typer.Context) -> None:  # type: ignore[override]  # its base class is private
        try:
            super().invoke(ctx)
        except typer.TyperException as error:
            error.message = redact_passwords(error.message)
            raise


app = typer.Typer(
    cls=RedactingGroup,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(divsvc.__version__)
        raise typer.Exit


@app.callback()
def about(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Short, varied lists from a recommender's scored pools. Start with `divsvc demo`."""


for module in (demo, loading, features, pools, runs, serving, evaluation, tuning, housekeeping, analysis, warm):
    for name, command in vars(module).items():
        if inspect.isfunction(command) and command.__module__ == module.__name__ and not name.startswith("_"):
            app.command()(command)
