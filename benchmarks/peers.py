"""The implementations that are compared, each as a process that runs host.py."""

import json
import os
import subprocess
import sys
from pathlib import Path

import click
import numpy as np

from benchmarks import tables
from tests import rocm

HERE = Path(__file__).parent
POCL = Path(os.environ.get("PUMICE_POCL", HERE.parent / "build/pocl"))
INTEL = Path(os.environ.get("PUMICE_INTEL", HERE.parent / "build/intel"))
HOST, SOURCE = HERE / "host.py", HERE / "kernels.cl"
SOURCES = SOURCE, HERE / "applications.cl"
_AVX2_ONLY = {
    "PUMICE_HOST_CPU": "haswell",
    "CL_CONFIG_CPU_TARGET_ARCH": "core-avx2",
    "POCL_KERNELLIB_NAME": "avx2",
}
avx2_option = click.option(
    "--avx2",
    is_flag=True,
    expose_value=False,
    callback=lambda context, option, is_given: os.environ.update(_AVX2_ONLY if is_given else {}),
    help="Keep Pumice and its peers to AVX2.",
)


def host_cpu():
    """For a C compiler's `-march`."""
    return "haswell" if _AVX2_ONLY.items() <= os.environ.items() else "native"


class Peer:
    def __init__(self, command, environment=None):
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | (environment or {}),
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.communicate()

    def ask(self, *message):
        print(json.dumps(message), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline() or sys.exit(f"{self.process.args} failed"))

    def warm_up(self, seconds):
        tables.warm_up(lambda: self.ask("run", 1), seconds)


def pumice(target, threads, command="run", *options, sources=SOURCES):
    run = [*rocm.PUMICE, command, *options, "--gpu", target, "--threads", threads, "--", *rocm.ROCM]
    return Peer([*run, "python3", HOST, "opencl", "libOpenCL.so.1", *sources])


def pocl(threads):
    environment = {
        "OCL_ICD_VENDORS": str(POCL / "etc/OpenCL/vendors"),
        "POCL_CPU_MAX_CU_COUNT": str(threads),
        "PATH": f"{POCL}/bin:{os.environ['PATH']}",  # it links kernels with its own ld
    }
    loader = POCL / "lib/libOpenCL.so.1"
    return Peer([sys.executable, HOST, "opencl", loader, *SOURCES], environment)


def intel(threads):
    environment = {
        "OCL_ICD_FILENAMES": str(INTEL / "lib/libintelocl.so"),
        "LD_LIBRARY_PATH": str(INTEL / "lib"),
        "CL_CONFIG_CPU_TBB_NUM_WORKERS": str(threads),
    }
    loader = INTEL / "lib/libOpenCL.so.1"
    return Peer([sys.executable, HOST, "opencl", loader, *SOURCES], environment)


def oclgrind(threads):
    """Debian 12 is the last that has it, so it runs in the root of that release's ROCm."""
    script = ["env", "PUMICE_ROCM=5.2", rocm.ROCM[0]]
    subprocess.run([*script, "install", "oclgrind", "python3"], check=True, stdout=sys.stderr)
    checker = ["oclgrind", "--data-races", "--uninitialized", "--num-threads", threads]
    checker += ["--max-errors", 1]  # it takes LLVM's `poison` in nbody for an unwritten value
    loader = "/usr/lib/oclgrind/liboclgrind-rt.so"
    return Peer([*script, "run", *checker, "python3", HOST, "opencl", loader, SOURCE])


def plain(threads, directory):
    library = directory / f"plain-{threads}.so"
    flags = ["-O3", f"-march={host_cpu()}", "-fopenmp", "-fno-math-errno"]
    flags += ["-Wall", "-Wextra", "-Werror"]
    subprocess.run(
        ["gcc", *flags, "-shared", "-fPIC", HERE / "plain.c", "-o", library, "-lm"], check=True
    )
    # Its idle threads must not spin while another peer is timed.
    environment = {"OMP_NUM_THREADS": str(threads), "OMP_WAIT_POLICY": "passive"}
    return Peer([sys.executable, HOST, "plain", library], environment)


def load(peers, name, case, directory):
    """Give every peer the case, and say where the result's first contents are."""
    arguments = []
    for index, argument in enumerate(case.arguments):
        if isinstance(argument, np.ndarray):
            argument.tofile(directory / str(index))
            argument = str(directory / str(index))
        arguments.append(argument)
    for peer in peers:
        peer.ask("load", name, case.grid, case.workgroup, arguments)
    return arguments[0]
