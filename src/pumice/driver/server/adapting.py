"""With no --gpu: making the GPU one that a process has code for, as it first asks for one.

By then scripts and wrappers have had their say, and its libraries are loaded. ROCm reads the
topology only after it has opened /dev/kfd.
"""

import os
from contextlib import suppress
from pathlib import Path

from pumice.binary.choice import choose_target
from pumice.binary.mentions import View
from pumice.driver.state.gpu import Gpu
from pumice.driver.state.process import System
from pumice.driver.sysfs.topology import add_gpu


def adapt(system: System, pid: int) -> None:
    """No other process may be using the GPUs."""
    process, current = Path(f"/proc/{pid}"), system.gpus[0].target
    with suppress(OSError):
        variables = (each.partition("=") for each in _strings(process / "environ"))
        environment = {name: value for name, _, value in variables}
        view = View(process / "cwd", environment, f"{process}/root")
        loaded = _loaded(process, view)
        named = view.named_by(_strings(process / "cmdline"), loaded[:1])
        if (target := choose_target(loaded, named, current)) != current:
            system.gpus[0] = Gpu(0, target, system.config)
            add_gpu(system.directory, system.gpus[0], system.gpus[1:])


def _strings(file: Path) -> list[str]:
    return os.fsdecode(file.read_bytes()).split("\0")[:-1]


def _loaded(process: Path, view: View) -> list[Path]:
    """The program first. Linux gives their paths from outside a chroot."""
    root = str((process / "root").readlink()).rstrip("/")
    maps = os.fsdecode((process / "maps").read_bytes()).splitlines()
    code = (line[line.index("/") :] for line in maps if " r-xp " in line and "/" in line)
    return view.files(
        each.removeprefix(root) for each in (str((process / "exe").readlink()), *code)
    )
