"""LLVM IR to a blob of x86-64 code that runs at any address, with no dynamic loader.

A blob is an `abi.Blob`, its `abi.Import`s, then the code, whose function starts at offset zero.
LLVM can abort the process, so only translation workers import this module.
"""

import struct
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from pumice.binary import elf
from pumice.errors import Error
from pumice.native import abi
from pumice.translate.requests import Host

_OPTIONS = (
    "-disable-lsr",  # our loops have one counter already, and it would only add registers
    "-enable-misched=false",  # the order that we write hides latency and saves registers already
    # Together these take half of the time on a large unit, and gain nothing on our code.
    *("-disable-cgp", "-disable-branch-fold", "-disable-post-ra", "-tail-dup-placement=0"),
    # Barriers make one loop of a whole unit, through which hoisted constants would stay live.
    *("-disable-machine-licm", "-disable-postra-machine-licm"),
)
_PC_RELATIVE = 2, 4  # R_X86_64_PC32 and R_X86_64_PLT32
_JUMP_THROUGH_NEXT_WORD = b"\xff\x25\x02\x00\x00\x00\xcc\xcc"


def describe_host(cpu: str = "") -> Host:
    """This processor, or the one that LLVM knows as `cpu`. Features such as "-amx-tile,+fma" in
    its place are taken from this one, or added to it."""
    if cpu and not cpu.startswith(("+", "-")):
        return Host(cpu, "")
    features = llvm.get_host_cpu_features()
    features.update({each[1:]: each[0] == "+" for each in cpu.split(",") if each})
    return Host(llvm.get_host_cpu_name(), features.flatten())


@cache
def _target_machine(host: Host) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for option in _OPTIONS:
        llvm.set_option("pumice", option)
    target = llvm.Target.from_triple("x86_64-unknown-linux-gnu")
    return target.create_target_machine(host.cpu, host.features, 2, reloc="pic", codemodel="small")


def assemble(ir: str, host: Host) -> bytes:
    """The IR is already folded and free of dead code, so it goes straight to the code generator."""
    machine = _target_machine(host)
    module = llvm.parse_assembly(ir)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    return _link(machine.emit_object(module))


def _link(relocatable: bytes) -> bytes:
    file = elf.Elf(memoryview(relocatable))
    code, starts = bytearray(), {}
    for number, section in sorted(enumerate(file.sections), key=lambda n: n[1].name != ".text"):
        if section.flags & elf.SHF_ALLOC:
            code += bytes(-len(code) % max(section.alignment, 1))
            starts[number] = len(code)
            code += section.data

    symbols = file.symbols(file.first(elf.SectionType.SYMBOLS))
    stubs: dict[str, int] = {}
    for section in file.sections:
        if section.type != elf.SectionType.RELOCATIONS or section.info not in starts:
            continue
        for offset, kind, index, addend in elf.RELOCATION.iter_unpack(section.data):
            if kind not in _PC_RELATIVE:
                raise Error(f"LLVM emitted a relocation of type {kind}, which Pumice cannot link")
            name, _, home, address, _ = symbols[index]
            if not home and name not in stubs:
                code += bytes(-len(code) % 16)
                stubs[name] = len(code)
                code += _JUMP_THROUGH_NEXT_WORD + bytes(8)
            target = starts[home] + address if home else stubs[name]
            place = starts[section.info] + offset
            struct.pack_into("<i", code, place, target + addend - place)
    code += bytes(-len(code) % 8)
    imports = [bytes(abi.Import(start + 8, name.encode())) for name, start in stubs.items()]
    return b"".join([bytes(abi.Blob(len(code), len(imports))), *imports, code])
