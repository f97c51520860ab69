"""JAX and llama.cpp against their CPU back ends: `python -m benchmarks.frameworks`."""

import re
import subprocess
import sys
from functools import partial

import click

from benchmarks.tables import best_in_turns, heading, row, use_cpus, warm_up
from pumice.driver.limits import usable_cpus
from tests import rocm
from tests.long.frameworks.all import FRAMEWORKS, PROMPT, install, small_model

TOLERANCE = 1e-4  # of a loss
ROUNDS = 5


def output(threads, target, *command):
    """Under Pumice, if there is a target."""
    run = [*rocm.PUMICE, "run", "--gpu", target, "--threads", threads, "--"] if target else []
    line = [*run, FRAMEWORKS, "run", *command]
    return subprocess.run(list(map(str, line)), capture_output=True, text=True, check=True)


def jax(threads, target, settle):
    """Each function gives names, the seconds on the CPU and on the GPU, and whether they agree."""
    options = "XLA_FLAGS=--xla_gpu_autotune_level=0", "XLA_PYTHON_CLIENT_PREALLOCATE=false"
    result = output(threads, target, "env", *options, "python", "-m", "benchmarks.training", settle)
    for name, *numbers in map(str.split, result.stdout.splitlines()):
        cpu, gpu, difference = map(float, numbers)
        yield f"JAX, a step of the {name}", cpu, gpu, difference < TOLERANCE


def llama(threads, target, settle):
    """Each run is a process of its own, whose first tokens also load the kernels."""
    command = ["llama-completion", "-m", small_model(), "-p", PROMPT, "-n", 32, "-c", 256]
    command += ["--temp", 0, "-no-cnv", "-t", threads]
    target = target.replace("gfx942", "gfx90a")  # Debian's build has no code for it
    texts = set()

    def token(target, *device):
        result = output(threads, target, *command, "--device", *device)
        texts.add(result.stdout)
        pattern = r"(?<!prompt) eval time.*?([\d.]+) ms per token"
        return float(re.findall(pattern, result.stderr)[-1]) / 1000

    cpu, gpu = partial(token, None, "none"), partial(token, target, "ROCm0", "-ngl", 99)
    warm_up(gpu, settle)
    times = best_in_turns([cpu, gpu], ROUNDS)
    yield "llama.cpp, a token", *times, len(texts) == 1


@click.command()
@click.option("--threads", default=usable_cpus())
@click.option("--gpu", "targets", multiple=True, default=["gfx1100", "gfx942"])
@click.option("--settle", default=15.0, help="Seconds without a speed-up that end the warm-up.")
@click.argument("names", nargs=-1, type=click.Choice(["jax", "llama"]))
def main(threads, targets, settle, names):
    use_cpus(threads)
    heading(f"Time as a multiple of the CPU's, with {threads} threads", "Work", "CPU, ms", *targets)
    wrong = []
    for framework in (jax, llama):
        if names and framework.__name__ not in names:
            continue
        install(framework.__name__)
        for results in zip(*(framework(threads, each, settle) for each in targets), strict=True):
            (name, *_), cpu, gpu, agreements = zip(*results, strict=True)
            row(name, 1000 * min(cpu), *(each / min(cpu) for each in gpu))
            wrong += [] if all(agreements) else [name]
    sys.exit(f"the results differ for {'; '.join(wrong)}" if wrong else 0)


if __name__ == "__main__":
    main()
