"""The command line: a thin face on the service. Options are named as in Python."""

import os
import sys

from divsvc.errors import DivsvcError


def main() -> None:
    from divsvc.cli.app import app

    try:
        app(prog_name="divsvc")
    except DivsvcError as error:
        sys.exit(f"divsvc: {error}")
    except BrokenPipeError:  # as after `| head`
        os._exit(0)
