"""`pumice env`: how a process joins a driver that stays up."""

import shlex

import click

from pumice.cli import launch
from pumice.driver.directory import find_started


@click.command()
@launch.name_option
@click.option("--plain", is_flag=True, help="Print NAME=VALUE lines, as $GITHUB_ENV takes them.")
def env(name: str, plain: bool) -> int:
    """Print the variables that join the driver of `pumice start`.

    In a shell: eval "$(pumice env)"
    """
    for variable, value in launch.joining_variables(find_started(name)).items():
        print(f"{variable}={value}" if plain else f"export {variable}={shlex.quote(value)}")
    return 0
