"""LLVM IR to a blob of x86-64 code that runs at any address, with no dynamic loader.

A blob is an `abi.Blob`, its `abi.Import`s, then the code, whose function starts at offset zero.
LLVM can abort the process, so only translation workers import this module.
"""

import re
import struct
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import llvmlite.binding as llvm

from pumice.binary import elf
from pumice.errors import Error
from pumice.native import abi
from pumice.translate.llvm import ATTRIBUTES
from pumice.translate.requests import Host

_OPTIONS = (
    "-disable-lsr",  # our loops have one counter already, and it would only add registers
    "-enable-misched=false",  # the order that we write hides latency and saves registers already
    # Together these take half of the time on a large unit, and gain nothing on our code.
    *("-disable-cgp", "-disable-branch-fold", "-disable-post-ra", "-tail-dup-placement=0"),
    "-enable-tail-merge=false",  # it compares every two of the many ways out
    # Barriers make one loop of a whole unit, through which hoisted constants would stay live.
    *("-disable-machine-licm", "-disable-postra-machine-licm"),
)
_SUM_OF_BYTES = f"""define <64 x i8> @sum(<64 x i8> %a, <64 x i8> %b) {ATTRIBUTES} {{
%c = add <64 x i8> %a, %b
ret <64 x i8> %c
}}"""
_FEATURES = {"ymm": "+avx2", "zmm": "+avx2,+avx512f,+avx512bw,+avx512dq"}
_MODULES_AT_ONCE = 16  # each blob has a copy of the constants of all
_PC_RELATIVE = 2, 4  # R_X86_64_PC32 and R_X86_64_PLT32
_JUMP_THROUGH_NEXT_WORD = b"\xff\x25\x02\x00\x00\x00\xcc\xcc"


def describe_host(cpu: str = "") -> Host:
    """This processor, or the one that LLVM knows as `cpu`. Features such as "-amx-tile,+fma" in
    its place are taken from this one, or added to it."""
    if cpu and not cpu.startswith(("+", "-")):
        return Host(cpu, _vector_features(cpu))
    features = llvm.get_host_cpu_features()
    features.update({each[1:]: each[0] == "+" for each in cpu.split(",") if each})
    return Host(llvm.get_host_cpu_name(), features.flatten())


def _vector_features(cpu: str) -> str:
    """llvmlite cannot list a processor's features, but the code for a sum of bytes shows them."""
    assembly = _target_machine(Host(cpu, "")).emit_assembly(llvm.parse_assembly(_SUM_OF_BYTES))
    widest = re.search(r"vpaddb.*%([yz]mm)", assembly)
    return _FEATURES[widest[1]] if widest else ""


@cache
def _target_machine(host: Host) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for option in _OPTIONS:
        llvm.set_option("pumice", option)
    target = llvm.Target.from_triple("x86_64-unknown-linux-gnu")
    return target.create_target_machine(host.cpu, host.features, 2, reloc="pic", codemodel="small")


def assemble(modules: Sequence[str], host: Host) -> list[bytes]:
    """A blob for each module's `run`. Several are compiled as one, since setting LLVM's passes up
    takes as long as a small module does."""
    return [
        blob
        for start in range(0, len(modules), _MODULES_AT_ONCE)
        for blob in _Object(_emit(modules[start : start + _MODULES_AT_ONCE], host)).blobs()
    ]


def _emit(modules: Sequence[str], host: Host) -> bytes:
    """The IR is already folded and free of dead code, so it goes straight to the code generator."""
    machine = _target_machine(host)
    whole, *others = parsed = list(map(llvm.parse_assembly, modules))
    for number, module in enumerate(parsed):
        module.get_function("run").name = f"run{number}"
    for module in others:
        whole.link_in(module)
    whole.triple, whole.data_layout = machine.triple, str(machine.target_data)
    whole.verify()
    return bytes(machine.emit_object(whole))


class _Object:
    """In its text, each module's `run` is followed by that module's other functions."""

    def __init__(self, relocatable: bytes) -> None:
        file = elf.Elf(memoryview(relocatable))
        self._sections = file.sections
        self._symbols = file.symbols(file.first(elf.SectionType.SYMBOLS))
        self._relocations = {
            section.info: list(elf.RELOCATION.iter_unpack(section.data))
            for section in file.sections
            if section.type == elf.SectionType.RELOCATIONS
        }

    def blobs(self) -> list[bytes]:
        runs = [symbol for symbol in self._symbols if symbol.name.startswith("run")]
        text = runs[0].section
        bounds = [*sorted(run.address for run in runs), len(self._sections[text].data)]
        return [self._link(text, range(*each)) for each in pairwise(bounds)]

    def _link(self, text: int, part: range) -> bytes:
        """Part of the text, with the sections of data that it names."""
        code = bytearray(self._sections[text].data[part.start : part.stop])
        starts, stubs = {text: -part.start}, dict[str, int]()
        pending = [(text, each) for each in self._relocations.get(text, ()) if each[0] in part]
        while pending:
            section, (offset, kind, index, addend) = pending.pop()
            if kind not in _PC_RELATIVE:
                raise Error(f"LLVM emitted a relocation of type {kind}, which Pumice cannot link")
            name, _, home, address, _ = self._symbols[index]
            if home and home not in starts:
                data = self._sections[home]
                starts[home] = _append(code, data.data, max(data.alignment, 1))
                pending += [(home, each) for each in self._relocations.get(home, ())]
            if not home and name not in stubs:
                stubs[name] = _append(code, _JUMP_THROUGH_NEXT_WORD + bytes(8), 16)
            target = starts[home] + address if home else stubs[name]
            place = starts[section] + offset
            struct.pack_into("<i", code, place, target + addend - place)
        _append(code, b"", 8)
        imports = [bytes(abi.Import(start + 8, name.encode())) for name, start in stubs.items()]
        return b"".join([bytes(abi.Blob(len(code), len(imports))), *imports, code])


def _append(code: bytearray, data: bytes | memoryview, alignment: int) -> int:
    """Gives where it starts."""
    code += bytes(-len(code) % alignment)
    code += data
    return len(code) - len(data)
