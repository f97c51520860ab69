"""`pumice start`: a driver that stays up."""

import click

from pumice.cli import launch
from pumice.driver.config import Config
from pumice.driver.directory import Ending
from pumice.driver.instance import Instance


@click.command()
@launch.gpu_options
@launch.name_option
def start(config: Config, name: str) -> int:
    """Start a driver that stays up until `pumice stop`.

    Any of your processes joins it through the variables that `pumice env` prints.
    """
    # `pumice stop` may be asked for coverage.
    driver = Instance(config._replace(tallies=not config.nvidia_gpu), name)
    driver.fork()
    driver.finish(Ending.STAYS_UP)
    return 0
