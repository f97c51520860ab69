"""A kernel as PTX: `run(kernarg, packet, size_x, size_y, size_z)`.

A block is a workgroup, launched with a warp for each of its waves and its LDS as shared memory.
"""

import llvmlite.binding as llvm

from pumice.binary.descriptor import Descriptor, Property
from pumice.errors import Error
from pumice.isa.instruction import EXEC
from pumice.isa.targets import find_target
from pumice.semantics.graph import Graph
from pumice.semantics.ssa import Exit
from pumice.semantics.state import split_mode
from pumice.translate.cuda.block import LDS, WARP, BlockWriter, Registers
from pumice.translate.evaluation import Evaluation
from pumice.translate.flow import Block, Unit
from pumice.translate.llvm import Function, Typed, integer
from pumice.translate.requests import Source

_POINTERS = {
    Property.KERNARG_POINTER: Typed("i64", "%kernarg"),
    Property.DISPATCH_POINTER: Typed("i64", "%packet"),
}
_SIZES = [Typed("i32", f"%size_{axis}") for axis in "xyz"]


class _Kernel:
    def __init__(self, unit: Unit, descriptor: Descriptor) -> None:
        self._unit = unit
        self._ir = ir = Function()
        self._registers = Registers()
        thread = self._special("tid.x")
        lane = ir.op("and", thread, WARP - 1)
        self._lanes = [
            ir.op("add", lane, first) for first in range(0, unit.machine.wave_size, WARP)
        ]
        self._start_scalars(descriptor)
        self._start_lanes(
            descriptor, ir.op("mul", ir.op("udiv", thread, WARP), unit.machine.wave_size)
        )
        ir.do(f"br label %block{unit.entry}")
        for block in unit.blocks:
            self._write(block)

    def module(self) -> str:
        parameters = ", ".join(map(str, [*_POINTERS.values(), *_SIZES]))
        slots = [f"{slot.name} = alloca i32" for slot in self._registers.slots.values()]
        lds = f"{LDS.name} = external addrspace(3) global [0 x i8], align 16\n"
        return lds + self._ir.module(f"define ptx_kernel void @run({parameters})", slots)

    def _special(self, name: str) -> Typed:
        return self._ir.call(f"llvm.nvvm.read.ptx.sreg.{name}", "i32")

    def _set(self, number: int, value: Typed) -> None:
        self._ir.store(
            self._ir.cast("trunc", value, "i32"), self._registers.scalar(number), align=4
        )

    def _start_scalars(self, descriptor: Descriptor) -> None:
        for wanted, number in descriptor.user_sgprs()[0].items():
            if wanted in _POINTERS:
                self._set(number, _POINTERS[wanted])
                self._set(number + 1, self._ir.op("lshr", _POINTERS[wanted], 32))
        for axis, sgpr in zip("xyz", descriptor.system_sgprs(), strict=False):
            if sgpr is not None:
                self._set(sgpr, self._special(f"ctaid.{axis}"))
        for number, value in split_mode(descriptor.mode).items():
            self._set(number, integer(value))

    def _start_lanes(self, descriptor: Descriptor, first_workitem: Typed) -> None:
        ir, (size_x, size_y, size_z) = self._ir, _SIZES
        for half, lane in enumerate(self._lanes):
            workitem = ir.op("add", first_workitem, lane)
            row = ir.op("udiv", workitem, size_x)
            ids = [
                ir.op("urem", workitem, size_x),
                ir.op("urem", row, size_y),
                ir.op("udiv", row, size_y),
            ]
            exists = ir.op("icmp ult", ids[2], size_z)
            self._set(
                EXEC + half, ir.call("llvm.nvvm.vote.ballot.sync", "i32", integer(-1), exists)
            )
            ids = ids[: descriptor.workitem_ids]
            while len(ids) > 1 and find_target(self._unit.machine.target).packed_workitem_ids:
                ids[-2:] = [ir.op("or", ids[-2], ir.op("shl", ids[-1], 10))]
            for number, value in enumerate(ids):
                ir.store(value, self._registers.vector(number, half), align=4)

    def _write(self, block: Block) -> None:
        ir, unit = self._ir, self._unit
        evaluation = Evaluation(Graph(), unit.machine.wave_size)
        for instruction in block.instructions:
            evaluation.run(unit.template(instruction), instruction.operands)
        evaluation.commit_all()
        ir.begin(f"block{block.index}")
        writer = BlockWriter(ir, self._registers, self._lanes)
        writer.write(evaluation)
        if block.exit is Exit.BARRIER:
            ir.call("llvm.nvvm.barrier.cta.sync.all", "void", integer(0))
        if block.exit is Exit.END:
            ir.do("ret void")
        elif block.exit not in (Exit.NEXT, Exit.BRANCH, Exit.BARRIER, Exit.SLEEP):
            last = block.instructions[-1]
            raise Error(f"the PTX back end has no {last.form.name} yet (offset {last.offset:#x})")
        elif evaluation.condition and len(block.successors) == 2:
            ir.branch(
                writer.value(evaluation.condition), f"block{block.target}", f"block{block.next}"
            )
        else:
            ir.do(f"br label %block{block.successors[0]}")


def translate_to_ptx(source: Source, descriptor: Descriptor, chip: str = "sm_90") -> str:
    """LLVM can abort the process, so this is for a worker."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple("nvptx64-nvidia-cuda").create_target_machine(chip, opt=3)
    module = llvm.parse_assembly(_Kernel(Unit(source), descriptor).module())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(3))
    builder.getModulePassManager().run(module, builder)
    ptx: str = machine.emit_assembly(module)
    return ptx
