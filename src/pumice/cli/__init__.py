"""The `pumice` command, with a module for each subcommand."""

import sys
from importlib import import_module
from typing import NoReturn

import click

from pumice import __version__
from pumice.cli.vetting import vet
from pumice.errors import Error

OWN_FAILURE = 125  # as in env and timeout, so that it is not taken for the program's


class _Commands(click.Group):
    """A module's command has the module's name, and only the one in use is imported."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        import pkgutil

        names = sorted(module.name for module in pkgutil.iter_modules(__path__))
        return [name for name in names if self.get_command(ctx, name)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = f"{__name__}.{cmd_name}"
        try:
            command = cmd_name.isalpha() and getattr(import_module(module), cmd_name, None)
        except ModuleNotFoundError as error:
            if error.name != module:
                raise
            return None
        return command if isinstance(command, click.Command) else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            vet(command, ctx, rest)
        return name, command, rest


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="pumice")
def _pumice() -> None:
    """ROCm without the card: run HIP and OpenCL programs on a software AMD GPU.

    \b
    For completion in bash (or zsh, with zsh_source):
      eval "$(_PUMICE_COMPLETE=bash_source pumice)"
    """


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
