"""A program: what it carries and loads, and whether its fault follows it to a software GPU."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import partial
from pathlib import PurePath

from pumice.binary.bundle import bundles_in
from pumice.binary.choice import PORTABLE, best_target
from pumice.binary.kpack.reference import NoArchiveError, split_targets
from pumice.doctor import clients, libraries, topology, trial
from pumice.doctor.causes import Certainty, Finding, rank, without_guesses
from pumice.doctor.host import Host, Note
from pumice.doctor.loader import Binary, Process
from pumice.doctor.machine import Layers, Machine, findings, layers
from pumice.doctor.topology import Gpu, same_family
from pumice.doctor.trial import Trial
from pumice.errors import Error
from pumice.isa.targets import TARGETS

_OWN_FAILURE = 125
# A look at the machine settles these, so a vague message is no reason to name them.
_SEEN_ON_THE_MACHINE = {
    *("kfd-permission", "container-missing-devices", "visible-devices", "wsl-bundled-runtime"),
    *("amdgpu-not-loaded", "wrong-gfx-override", "igpu-selected", "gpu-unsupported-by-kfd"),
    "no-pcie-atomics",
    "no-amd-gpu",
}
# A software GPU has none of the parts that these are about.
_OF_THE_HARDWARE = {
    "firmware-regression",
    "gpu-hang-reset",
    "iommu",
    "small-bar",
    "firmware-missing",
}

_Carried = dict[str, list[str] | Error]  # targets, by the file that has code for them


class Fault(StrEnum):
    """Where it lies."""

    NONE = auto()
    MACHINE = auto()
    PROGRAM = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Diagnosis:
    layers: Layers
    findings: list[Finding]
    fault: Fault
    verdict: str
    on_machine: Trial
    on_software: Trial | None


def diagnose_program(machine: Machine, command: Sequence[str], seconds: float) -> Diagnosis:
    host = machine.host
    if not (path := host.which(command[0])):
        raise Error(f"cannot run {command[0]}: there is no such program, or it is not executable")
    system = machine.system()  # before the run, which may hang the GPU
    real = trial.on_machine(command, host.environment, seconds)
    processes = _processes(machine, path, real)
    carried = _carried(host, processes, {})
    seen = system | _examine(machine, processes, carried, real)
    found = findings(seen)
    if real.passed and all(each.certainty < Certainty.LIKELY for each in found):
        return Diagnosis(seen, found, Fault.NONE, "It runs on this machine.", real, None)
    software, target = None, _software_target(machine, carried)
    if target.partition(":")[0] in TARGETS:
        dropped = topology.overrides(host)
        environment = {name: each for name, each in host.environment.items() if name not in dropped}
        software = trial.on_software(command, environment, seconds, target)
        # That run may get further, and so load more.
        both = replace(real, loaded=[*real.loaded, *software.loaded])
        processes = _processes(machine, path, both)
        seen = system | _examine(machine, processes, _carried(host, processes, carried), both)
        found = findings(seen)
    fault, verdict = _verdict(real, software, target)
    return Diagnosis(seen, _weigh(found, real, software, fault), fault, verdict, real, software)


def _processes(machine: Machine, path: str, run: Trial) -> list[Process]:
    """What the program will load by the loader's rules, and what its run did load."""
    loader, first = machine.loader, machine.loader.open(path)
    planned = [loader.load(first)] if first else []
    processes = []
    for paths in run.loaded:
        opened = (loader.open(machine.host.which(each) or each) for each in paths)
        processes.append(Process(list({each.real_path: each for each in opened if each}.values())))
    return planned + processes


def _carried(host: Host, processes: list[Process], known: _Carried) -> _Carried:
    """Programs come before libraries."""
    binaries = {each.real_path: each for process in processes for each in process.binaries}
    carried = dict(known)
    for binary in sorted(binaries.values(), key=lambda each: bool(each.linking.soname)):
        try:
            if binary.real_path not in known and (targets := _targets(host, binary)):
                carried[binary.real_path] = targets
        except Error as error:
            carried[binary.real_path] = error
    return carried


def _targets(host: Host, binary: Binary) -> list[str]:
    split = split_targets(binary.elf, host.file(binary.real_path), host.environment)
    return sorted(split | {entry.target_id for entry in bundles_in(binary.elf)})


def _examine(machine: Machine, processes: list[Process], carried: _Carried, run: Trial) -> Layers:
    host, loader = machine.host, machine.loader
    binaries = [each for process in processes for each in process.binaries]
    loaded: list[Note] = []
    for process in processes:
        loaded += libraries.check_process(host, loader, process, machine.visible)
    for process in processes:
        by_name = {each.linking.soname: each for each in process.binaries}
        for binary in process.binaries:
            loaded += libraries.check_symbol_versions(binary, by_name)
    loaded += [
        Note(f"{path} was loaded under another root, and cannot be read from here")
        for paths in run.loaded
        for path in paths
        if libraries.is_rocm(PurePath(path).name) and not host.exists(path)
    ]
    near = any(map(libraries.takes_near_matches, processes))
    code: list[Note] = []
    for path, targets in carried.items():
        code += _check_code(machine.visible, path, targets, near)
    if run.passed:  # so it has not used whatever a library lacks
        doubt = partial(Note._replace, certainty=Certainty.POSSIBLE)
        loaded = list(map(doubt, loaded))
        code = [doubt(note) if note.certainty < Certainty.CERTAIN else note for note in code]
    python = next((each.path for each in binaries if each.name.startswith("python")), None)
    uses_torch = any(each.stem.startswith("libtorch") for each in binaries)
    uses_opencl = any(each.stem == "libOpenCL" for each in binaries) and not run.passed
    return layers(
        libraries=loaded or [Note("it loads none of ROCm's")],
        code=code or [Note("it carries no GPU code that was compiled ahead of time")],
        opencl=clients.check_opencl(host, loader, machine.has_gpu) if uses_opencl else (),
        python=clients.check_pytorch(host, loader, python, machine.has_gpu) if uses_torch else (),
    )


def _check_code(
    gpus: list[Gpu], path: str, targets: list[str] | Error, near: bool
) -> Iterator[Note]:
    # HIP loads a file's code only when one of its kernels is first launched.
    certainty = Certainty.LIKELY if ".so" in PurePath(path).name else Certainty.CERTAIN
    if isinstance(targets, NoArchiveError):
        yield Note(f"{path}: {targets}", "binary-lacks-gpu-target", certainty)
        return
    if isinstance(targets, Error):
        yield Note(f"{path}: {targets}")
        return
    text = f"{path} has code for {', '.join(targets)}"
    if not gpus or not gpus[0].name or PORTABLE in targets or any(map(gpus[0].runs, targets)):
        yield Note(text)
        return
    gpu, chips = gpus[0], {each.partition(":")[0] for each in targets}
    other_xnack = replace(gpu.target, xnack=not gpu.target.xnack)
    if any(map(other_xnack.runs, targets)):
        state = "on" if gpu.target.xnack else "off"
        yield Note(f"{text}, but XNACK is {state} for {gpu}", "xnack-mismatch", certainty)
    elif near and gpu.name not in chips and any(same_family(gpu.name, each) for each in chips):
        yield Note(f"{text}; this ROCr may take a near match for {gpu.name}")
    elif gpu.override and any(map(replace(gpu, override="").runs, targets)):
        text += f", but {gpu} is made to claim {gpu.override}"
        yield Note(text, "wrong-gfx-override", certainty)
    elif gpu.is_integrated and any(other.runs(each) for other in gpus for each in targets):
        yield Note(f"{text}, but device 0 is the integrated {gpu}", "igpu-selected", certainty)
    else:
        ecc = ":sramecc" + "-+"[gpu.target.sramecc] if gpu.name in chips else ""
        yield Note(f"{text}, but the GPU is {gpu.name}{ecc}", "binary-lacks-gpu-target", certainty)


def _software_target(machine: Machine, carried: _Carried) -> str:
    """That of the GPU which the program is meant to use or, with none, one that it has code for."""
    gpus = [gpu for gpu in machine.visible or machine.offered if gpu.name]
    if gpu := min(gpus, key=lambda each: each.is_integrated, default=None):
        target = (gpu if same_family(gpu.chip, gpu.name) else replace(gpu, override="")).target
        return target.full_name if target.name in TARGETS else target.name
    return best_target([each for each in carried.values() if isinstance(each, list)]).full_name


def _verdict(real: Trial, software: Trial | None, target: str) -> tuple[Fault, str]:
    gpu = f"a software {target}"
    if not software:
        verdict = f"Pumice cannot be a {target}, so it cannot tell where the fault lies."
        return Fault.UNKNOWN, verdict
    if software.status == _OWN_FAILURE and real.status != _OWN_FAILURE:
        return Fault.UNKNOWN, f"Pumice lacks something that it needs on {gpu}, so it cannot tell."
    if software.status is None and real.status is not None:
        return Fault.UNKNOWN, f"It did not end in time on {gpu}; a longer --timeout may tell."
    if not software.passed:
        if real.passed:
            return Fault.UNKNOWN, f"It ends well on this machine, but fails on {gpu}."
        return Fault.PROGRAM, (
            f"The fault follows the program: it fails on {gpu} too, "
            "so look at the program and at the libraries that it loads."
        )
    launched = "" if software.dispatches else ", though it launches no kernel there"
    if real.passed:
        return Fault.NONE, f"It ends well both on this machine and on {gpu}{launched}."
    return Fault.MACHINE, f"The fault stays with the machine: the program runs on {gpu}{launched}."


def _weigh(
    found: list[Finding], real: Trial, software: Trial | None, fault: Fault
) -> list[Finding]:
    """Drop the readings of the program's output that the machine or the second run rule out."""
    seen = {each.cause.id for each in found}
    ruled_out = _SEEN_ON_THE_MACHINE - seen
    if fault is Fault.MACHINE:
        ruled_out |= {"kernel-out-of-bounds", "mixed-rocm-versions"} - seen
    elif fault is Fault.PROGRAM:
        ruled_out |= _OF_THE_HARDWARE
    printed = [
        each
        for each in real.findings
        if each.certainty is Certainty.CERTAIN or each.cause.id not in ruled_out
    ]
    impossible = _SEEN_ON_THE_MACHINE | _OF_THE_HARDWARE if fault is Fault.PROGRAM else set()
    if software and fault is Fault.PROGRAM:
        printed += [each for each in software.findings if each.cause.id not in impossible]
    ranked = sorted(rank([*found, *printed]), key=lambda each: each.cause.id in impossible)
    firm = {each.cause.id for each in without_guesses(ranked)}
    return [each for each in ranked if each.cause.id in firm | seen]
