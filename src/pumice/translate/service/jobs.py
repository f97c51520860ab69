"""The work that runs in a translation worker: `python -m pumice.translate.service.jobs`."""

import gc
import pickle
import sys
import traceback

from pumice.translate.checks import unit_of
from pumice.translate.cpu.analysis.plan import Plan
from pumice.translate.cpu.compiled import CompiledUnit
from pumice.translate.cpu.handlers import handler_ir
from pumice.translate.cpu.machine_code import assemble, describe_host
from pumice.translate.cpu.threaded import Handler, encode
from pumice.translate.requests import Assumptions, Host, Layout, Source
from pumice.translate.service.interpreter import speed_up_enums


def encode_units(sources: list[Source]) -> list[tuple[bytes, dict[int, Handler]]]:
    return list(map(encode, sources))


def build_handlers(handlers: list[Handler], host: Host) -> list[bytes]:
    return assemble([handler_ir(handler, host) for handler in handlers], host)


def compile_unit(source: Source, layout: Layout, assumed: Assumptions, host: Host) -> bytes:
    """An `abi.VersionHeader`, its tables and its blob."""
    compiled = CompiledUnit(Plan(unit_of(source), layout, assumed), host)
    return compiled.tables() + assemble([compiled.module()], host)[0]


def write_ptx(
    source: Source, kernel: bytes, variant: bytes, chip: int, pointed_to: bytes
) -> bytes | str:
    from pumice.translate.cuda.kernel import translate

    return translate(source, kernel, variant, chip, pointed_to)


def _serve() -> None:
    known = describe_host, encode_units, build_handlers, compile_unit, write_ptx
    jobs = {job.__name__: job for job in known}
    speed_up_enums()
    gc.disable()  # a job makes many objects that live to its end, so collect between jobs
    while True:
        gc.collect()
        gc.freeze()  # what is left is in caches, and need not be looked at again
        try:
            name, args = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        try:
            reply: tuple[bool, object] = True, jobs[name](*args)
        except Exception:
            reply = False, traceback.format_exc()
        pickle.dump(reply, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
