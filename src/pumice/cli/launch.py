"""What the commands that put a GPU under a program share: their options, and the run itself."""

import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import reduce, wraps
from pathlib import Path
from typing import Any

import click

from pumice.cli import OWN_FAILURE, program
from pumice.cli.vetting import ReportFile, duration
from pumice.driver.config import BACKENDS, LEAST_VRAM, MOST_VRAM, Config
from pumice.driver.directory import Ending, Outcome, can_preload, cause_of
from pumice.driver.instance import Instance
from pumice.driver.limits import MOST_THREADS
from pumice.errors import Error, on_os_error
from pumice.isa.targets import DEFAULT_TARGET
from pumice.native import library_path
from pumice.native.abi import Tool
from pumice.quantities import parse_size

TIMED_OUT = 124  # as in timeout
JSON_REPORT = ReportFile(b'{\n  "')
DEFAULT_GPU = f"[default: {DEFAULT_TARGET}, or else one that the program has code for]"
_SANITIZER = "verify_asan_link_order=0"  # gcc's ASan refuses to start after a preloaded library


def _size(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    with suppress(ValueError):
        if LEAST_VRAM <= (size := parse_size(text, binary=True)) <= MOST_VRAM:
            return size >> 20 << 20
    raise click.BadParameter(f"{text!r} is not a size from 64M to 1T, such as 512M or 16G")


def _name(context: click.Context, option: click.Parameter, text: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,64}", text, re.ASCII):
        raise click.BadParameter(
            "a name has up to 64 letters, digits, dots, dashes and underscores"
        )
    return text


exact_option = click.option(
    "--exact",
    is_flag=True,
    envvar="PUMICE_EXACT",
    help="Give matrix instructions the bits of the cards' published models, which is slower.",
)
_GPU_OPTIONS = (
    click.option(
        "--gpu",
        multiple=True,
        metavar="TARGET[,TARGET...]",
        help="A GPU for each target (gfx90a:xnack+) or card (mi250x); `pumice info` lists them.  "
        + DEFAULT_GPU,
    ),
    click.option(
        "--backend",
        type=click.Choice(BACKENDS),
        help="Where kernels run: on the CPU, or on an NVIDIA GPU.  [default: cpu]",
    ),
    exact_option,
    click.option(
        "--threads",
        type=click.IntRange(1, MOST_THREADS),
        metavar="N",
        help="Threads that run kernels, in each process.  [default: the usable CPUs]",
    ),
    click.option(
        "--vram",
        callback=_size,
        metavar="SIZE",
        help="Each GPU's memory, such as 512M or 16G.  [default: half the usable memory, in all]",
    ),
    click.option(
        "--timeout",
        type=duration,
        metavar="SECONDS",
        help="End a process whose kernel runs for longer, and exit with 124.",
    ),
    click.option(
        "--shuffle",
        type=click.IntRange(0, (1 << 64) - 1),
        metavar="SEED",
        help="Run waves, workgroups and streams in a random order, and fill new memory with junk.",
    ),
)
stats_option = click.option(
    "--stats", type=JSON_REPORT, metavar="FILE", help="Write counts and times to FILE, as JSON."
)
coverage_option = click.option(
    "--coverage",
    type=ReportFile(b"TN:\nSF:"),
    metavar="FILE",
    help="Write which lines of the kernels ran to FILE, for lcov. Build them with -g.",
)
libraries_option = click.option(
    "--check-libraries", is_flag=True, help="Also report what lies wholly inside ROCm's libraries."
)
suppressions_option = click.option(
    "--suppressions",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Leave out what a line of FILE names, as KIND:PATTERN.",
)
name_option = click.option(
    "--name", default="default", callback=_name, metavar="NAME", help="One of several drivers."
)
program_argument = click.argument(
    "command", nargs=-1, required=True, metavar="-- PROGRAM [ARGS...]"
)


def gpu_options(command: Callable[..., int]) -> Callable[..., int]:
    """The options that describe the GPUs. The command gets them as one `config`."""

    @wraps(command)
    def configured(
        gpu: tuple[str, ...],
        backend: str | None,
        exact: bool,
        threads: int | None,
        vram: int | None,
        timeout: float | None,
        shuffle: int | None,
        **rest: Any,
    ) -> int:
        threads = threads or (None if shuffle is None else 1)  # so that the order repeats
        targets = ",".join(gpu or [DEFAULT_TARGET]).split(",")
        config = Config.choose(targets, threads, vram, timeout, backend)
        if config.nvidia_gpu and shuffle is not None:
            raise Error("--shuffle needs --backend cpu")
        config = config._replace(shuffle=shuffle, is_exact=exact, adapts=not gpu, plugs=not gpu)
        return command(config=config, **rest)

    return reduce(lambda function, option: option(function), reversed(_GPU_OPTIONS), configured)


def run_program(
    config: Config, command: Sequence[str], variables: Mapping[str, str] = {}
) -> tuple[int, Outcome]:
    """The program's status, or minus its signal, and what the driver has to say."""
    if config.nvidia_gpu and (config.tool or config.tallies or config.debugs):
        raise Error("check, debug and trace need --backend cpu, as do profile and --coverage")
    if config.tallies:  # with its cache on, comgr would embed the preprocessor's output
        embedding = opencl_debug_variables("-Wf,-gembed-source")
        variables = {**variables, **embedding, "AMD_COMGR_CACHE": "0"}
    program.hold_signals()
    driver = Instance(config)
    environment = program.original_environment() | dict(variables)
    environment |= joining_variables(driver.directory, environment)
    try:
        # See native/preload/children.c.
        if fixed := variables.keys() - {*opencl_debug_variables(), *untuned_xla_variables()}:
            settings = "".join(f"{name}={variables[name]}\0" for name in fixed)
            (driver.directory / "environment").write_text(settings)
        if config.tool in (Tool.CHECK, Tool.CHECK_LEAKS):
            from pumice.check.injection import write_script

            write_script(driver.directory)
        driver.fork()
        status, has_orphans = program.run(command, environment, {driver.pid: driver.note_death})
    except OSError as error:
        raise Error(f"cannot start {command[0]}: {cause_of(error)}") from None
    ending = Ending.HAS_FAILED * (status != 0) | Ending.HAS_ORPHANS * has_orphans
    return status, driver.finish(Ending(ending))


def conclude(status: int, outcome: Outcome, stats: Path | None) -> int:
    """Pass on the driver's notes and counts, and give the status to exit with."""
    for note in outcome.notes:
        print(f"pumice: {note}", file=sys.stderr)
    write_json(stats, outcome.statistics)
    if outcome.has_failed:
        return OWN_FAILURE
    if outcome.has_timed_out:
        return TIMED_OUT
    if outcome.has_ignored_fault and not status:
        print("pumice: a kernel faulted, though its process exited with 0", file=sys.stderr)
        return 1
    return program.pass_on(status)


def check_writable(*paths: Path | None) -> None:
    """To fail before the work, rather than after it."""
    for path in filter(None, paths):
        with on_os_error(f"cannot write {path}"):
            path.open("a").close()


def write_json(path: Path | None, value: object) -> None:
    if path:
        import json

        with on_os_error(f"cannot write {path}"):
            path.write_text(json.dumps(value, indent=2) + "\n")


def opencl_debug_variables(*options: str) -> dict[str, str]:
    """ROCm's OpenCL drops a program's own -g, so its front end is told directly."""
    name = "AMD_OCL_BUILD_OPTIONS_APPEND"
    return {name: " ".join(["-Wf,-g", *options, os.environ.get(name, "")]).strip()}


def untuned_xla_variables() -> dict[str, str]:
    """The user's own flags come later, and so prevail. They may also be the name of a file."""
    theirs = os.environ.get("XLA_FLAGS", "").strip()
    if theirs and not theirs.startswith("-"):
        return {}
    return {"XLA_FLAGS": f"--xla_gpu_autotune_level=0 {theirs}".strip()}


def joining_variables(directory: Path, current: Mapping[str, str] = os.environ) -> dict[str, str]:
    """What a process needs in its environment to use the driver in `directory`."""
    library = library_path()
    if not can_preload(library):
        link = directory / library.name
        if not link.is_symlink():
            link.symlink_to(library)
        library = link
    theirs = current.get("LD_PRELOAD", "").replace(":", " ").split()
    # Under another driver, this one takes over.
    kept = [path for path in theirs if not Path(path).name.startswith("libpumice")]
    sanitizer = current.get("ASAN_OPTIONS", "").removeprefix(_SANITIZER).removeprefix(":")
    return {
        "LD_PRELOAD": ":".join([*kept, str(library)]),
        "PUMICE_DRIVER": str(directory),
        "ASAN_OPTIONS": ":".join(filter(None, (_SANITIZER, sanitizer))),
    }
