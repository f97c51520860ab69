"""`pumice run`: a program with a software GPU under it."""

import os
import sys
from pathlib import Path

import click

from pumice.cli import program
from pumice.driver.config import MOST_THREADS, Config
from pumice.driver.instance import Instance
from pumice.errors import Error
from pumice.isa.targets import DEFAULT_TARGET
from pumice.native import library_path


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--gpu",
    default=DEFAULT_TARGET,
    show_default=True,
    metavar="TARGET[,TARGET...]",
    help="A GPU for each target (gfx90a:xnack+) or card (mi250x); `pumice info` lists them.",
)
@click.option(
    "--threads",
    type=click.IntRange(1, MOST_THREADS),
    metavar="N",
    help="Threads that run kernels, in each process.  [default: the usable CPUs]",
)
@click.option(
    "--stats",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    metavar="FILE",
    help="Write counts and times to FILE, as JSON.",
)
@click.argument("command", nargs=-1, required=True, metavar="-- PROGRAM [ARGS...]")
def run(gpu: str, threads: int | None, stats: Path | None, command: tuple[str, ...]) -> int:
    """Run PROGRAM, and its children, on a software AMD GPU.

    The exit status is the program's, or 125 if Pumice itself fails, 126 if the program cannot be
    run, and 127 if it is not found.
    """
    config, library = Config.choose(gpu.split(","), threads), library_path()
    if stats:
        _write(stats, "", "a")  # fail before the program runs, not after
    program.hold_signals()
    driver = Instance(config)
    driver.fork()
    status = program.run(command, _environment(library, driver.directory))
    outcome = driver.finish(program_failed=status != 0)
    for note in outcome.notes:
        print(f"pumice: {note}", file=sys.stderr)
    if stats:
        import json

        _write(stats, json.dumps(outcome.statistics, indent=2) + "\n", "w")
    return 125 if outcome.has_failed else program.pass_on(status)


def _write(path: Path, text: str, mode: str) -> None:
    try:
        with path.open(mode) as file:
            file.write(text)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None


def _environment(library: Path, directory: Path) -> dict[str, str]:
    environment = program.original_environment()
    if set(str(library)) & set(" :"):  # where the loader splits LD_PRELOAD
        (directory / library.name).symlink_to(library)
        library = directory / library.name
    theirs = environment.get("LD_PRELOAD", "").replace(":", " ").split()
    # Under another `pumice run`, this one takes over.
    kept = [path for path in theirs if not Path(path).name.startswith("libpumice")]
    # gcc's AddressSanitizer refuses to start after any preloaded library, unless it is told to.
    sanitizer = filter(None, ("verify_asan_link_order=0", os.environ.get("ASAN_OPTIONS")))
    return environment | {
        "LD_PRELOAD": ":".join([*kept, str(library)]),
        "PUMICE_DRIVER": str(directory),
        "ASAN_OPTIONS": ":".join(sanitizer),
    }
