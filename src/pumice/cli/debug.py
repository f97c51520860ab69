"""`pumice debug`: a program under gdb, kernels and all."""

import shlex
import shutil

import click

from pumice.cli import launch
from pumice.debug import EXTENSION
from pumice.driver.config import Config
from pumice.errors import Error
from pumice.native.abi import Tier, Tool

# Code is loaded before main, or a breakpoint on a kernel's line would land on the host's next one.
_VARIABLES = {"HIP_ENABLE_DEFERRED_LOADING": "0", **launch.opencl_debug_variables()}
_WITHOUT_PRELOAD = 'export PUMICE_DEBUG_PRELOAD="$LD_PRELOAD"; unset LD_PRELOAD; exec "$@"'


@click.command(context_settings={"allow_interspersed_args": False})
@launch.gpu_options
@click.option("--gdb", default="gdb", show_default=True, metavar="COMMAND", help="The gdb to run.")
@click.option(
    "-ex", "--ex", multiple=True, metavar="COMMAND", help="A command for gdb to start with."
)
@click.option("--batch", is_flag=True, help="Exit after those commands.")
@launch.program_argument
def debug(
    config: Config, gdb: str, ex: tuple[str, ...], batch: bool, command: tuple[str, ...]
) -> int:
    """Debug PROGRAM and its kernels in gdb. Build it with -g, and with -O0 for local variables.

    Breakpoints, stepping and backtraces work in kernels as in host code, and `help gpu` lists the
    commands for waves, lanes, registers and LDS.
    """
    given = click.get_current_context().params
    if config.timeout or given["threads"] not in (None, 1):
        raise click.UsageError(
            "gdb stops kernels, and they run on one thread; leave out --timeout and --threads."
        )
    try:
        words = shlex.split(gdb)
    except ValueError as error:
        raise Error(f"cannot read --gdb {gdb!r}: {error}") from None
    if not words or not shutil.which(words[0]):
        raise Error(f"cannot find {gdb!r}; install gdb with Python support, or name it with --gdb")
    config = config._replace(
        tool=Tool.DEBUG.value, hook="watch", tier=Tier.THREADED.value, threads=1, timeout=0
    )
    options = ["-q", "-x", str(EXTENSION), *["-batch"] * batch]
    options += [word for each in ex for word in ("-ex", each)]
    wrapped = ["/bin/sh", "-c", _WITHOUT_PRELOAD, "gdb", *words, *options, "--args", *command]
    return launch.conclude(*launch.run_program(config, wrapped, _VARIABLES), None)
