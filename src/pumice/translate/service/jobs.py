"""The work that runs in a translation worker. As a program, this is the workers' fork server."""

import gc
import pickle
import socket
import traceback
from ctypes import sizeof

from pumice.cache import Cache
from pumice.native import abi
from pumice.translate.checks import unit_of
from pumice.translate.cpu.analysis.plan import Plan
from pumice.translate.cpu.compiled import CompiledUnit
from pumice.translate.cpu.handlers import handler_ir
from pumice.translate.cpu.machine_code import assemble, describe_host
from pumice.translate.cpu.threaded import Handler, encode
from pumice.translate.cpu.workgroups.writer import write_trace
from pumice.translate.requests import Assumptions, Host, Layout, Path, Source
from pumice.translate.service.forks import serve_forks
from pumice.translate.service.interpreter import speed_up_enums
from pumice.translate.service.keys import handler_key, unit_key

_looked_up: set[int] = set()  # handlers; the driver builds any that the cache has lost since


def build_handlers(handlers: list[Handler], host: Host) -> list[bytes]:
    return assemble([handler_ir(handler, host) for handler in handlers], host)


def cache_units(sources: list[Source], code_digest: bytes, host: Host, cache: Cache) -> int:
    """Put them there with their handlers, and give their number of instructions."""
    units = list(map(encode, sources))
    handlers = {key: handler for _, own in units for key, handler in own.items()}
    new = handlers.keys() - _looked_up
    missing = [key for key in new if cache.get(handler_key(key, host)) is None]
    _looked_up.update(new)
    blobs = build_handlers([handlers[key] for key in missing], host)
    for key, blob in zip(missing, blobs, strict=True):
        cache.put(handler_key(key, host), blob)
    for source, (unit, own) in zip(sources, units, strict=True):
        cache.put(unit_key(source, code_digest), (unit, tuple(own)))
    return sum(abi.UnitHeader.from_buffer_copy(unit).op_count for unit, _ in units)


def compile_unit(source: Source, layout: Layout, assumed: Assumptions, host: Host) -> bytes:
    compiled = CompiledUnit(Plan(unit_of(source), layout, assumed, host.slice_width), host)
    return compiled.version(assemble([compiled.module()], host)[0])


def compile_workgroup(
    source: Source, layout: Layout, path: Path, failed: frozenset[int], host: Host
) -> bytes:
    """An `abi.TraceHeader` and a blob, or nothing if the path can be no trace."""
    if not (trace := write_trace(unit_of(source), layout, path, failed, host)):
        return b""
    (blob,) = assemble([trace.module], host)
    size = sizeof(abi.TraceHeader) + len(blob)
    return bytes(abi.TraceHeader(path.shape, size, trace.stored)) + blob


def write_ptx(
    source: Source, kernel: bytes, variant: bytes, chip: int, pointed_to: bytes
) -> bytes | str:
    from pumice.translate.cuda.kernel import translate

    return translate(source, kernel, variant, chip, pointed_to)


def _serve(channel: socket.socket) -> None:
    known = describe_host, build_handlers, cache_units, compile_unit, compile_workgroup, write_ptx
    jobs, requests = {job.__name__: job for job in known}, channel.makefile("rb")
    while requests.peek(1):
        name, args = pickle.load(requests)
        try:
            reply: tuple[bool, object] = True, jobs[name](*args)
        except Exception:
            reply = False, traceback.format_exc()
        channel.sendall(pickle.dumps(reply))
        gc.collect()
        gc.freeze()  # what is left is in caches, and need not be looked at again


if __name__ == "__main__":
    speed_up_enums()
    gc.disable()  # a job makes many objects that live to its end, so collect between jobs
    gc.freeze()
    serve_forks(_serve)
