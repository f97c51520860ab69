"""The `pumice` command, with a module for each subcommand."""

import sys
from typing import NoReturn

import click

from pumice import __version__
from pumice.cli.info import info
from pumice.cli.run import run
from pumice.errors import Error

OWN_FAILURE = 125  # as in env and timeout, so that it is not taken for the program's


@click.group(commands=[run, info], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="pumice")
def _pumice() -> None:
    """ROCm without the card: run HIP and OpenCL programs on a software AMD GPU."""


def main() -> NoReturn:
    try:
        sys.exit(_pumice(prog_name="pumice", standalone_mode=False))
    except click.ClickException as error:
        error.show()
    except click.Abort:
        sys.exit(130)
    except Error as error:
        print(f"pumice: {error}", file=sys.stderr)
    sys.exit(OWN_FAILURE)
