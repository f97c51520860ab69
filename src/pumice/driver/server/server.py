"""The driver's process: a thread for each connection, until its owner and clients are gone."""

import ctypes
import errno
import gc
import marshal
import os
import resource
import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from pumice.driver.config import Config
from pumice.driver.connection import Connection, own_user
from pumice.driver.directory import Ending, Outcome, remove_directory
from pumice.driver.explain.hints import Hints
from pumice.driver.server.orphans import Orphans
from pumice.driver.server.requests import answer
from pumice.driver.state.gpu import Gpu
from pumice.driver.state.process import Call, Process, System
from pumice.driver.sysfs.topology import add_gpu
from pumice.errors import Error
from pumice.isa.targets import find_target
from pumice.native import abi
from pumice.native.abi import Order, Request

_LINGERING_POLL, _M_ARENA_MAX = 0.05, -8


def _tell_allocator(function: str, *arguments: int) -> None:
    with suppress(AttributeError):  # only glibc has these
        ctypes.CDLL(None)[function](*arguments)


class Server:
    def __init__(self, directory: Path, config: Config) -> None:
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        _tell_allocator("mallopt", _M_ARENA_MAX, 1)  # or each thread would keep its own free memory
        self._directory = directory
        self._system = System(directory, config)
        self._hints = Hints()
        self._numbers = count(1)
        self._lock = threading.Lock()
        self._connections: dict[Process, set[Connection]] = {}
        self._users = {own_user(), 0}
        self._spare_file = os.open(os.devnull, os.O_RDONLY)  # with which to turn a client away
        self._can_be_stopped = False

    def serve(self, listener: socket.socket, owner: socket.socket) -> None:
        """The owner says, or shows by dying, that its program has ended."""
        try:
            while owner not in select.select([listener, owner], [], [])[0]:
                self._accept(listener)
            has_orphans = self._report_to_owner(owner)
            orphans = Orphans(self._directory)
            while self._can_be_stopped or self._has_clients() or (has_orphans and orphans.remain()):
                timeout = None if self._can_be_stopped else _LINGERING_POLL
                if select.select([listener], [], [], timeout)[0]:
                    self._accept(listener)
            remove_directory(self._directory)
        finally:
            self._system.translator.close()

    def _report_to_owner(self, owner: socket.socket) -> bool:
        """Whether processes that the program started may still want a GPU."""
        ending = Ending.HAS_ORPHANS
        with owner, suppress(OSError):
            ending = Ending(said[0]) if (said := owner.recv(1)) else ending
            self._can_be_stopped = Ending.STAYS_UP in ending
            self._write_counts(self._system.config.counts)
            owner.sendall(marshal.dumps(tuple(self._outcome(ending))), socket.MSG_NOSIGNAL)
        return Ending.HAS_ORPHANS in ending

    def _write_counts(self, path: str) -> None:
        if path and not self._system.config.tallies:
            self._fail("coverage needs --backend cpu")
        elif path:
            try:
                self._system.tallies.write(Path(path))
            except OSError as error:
                self._fail(f"cannot write {path}: {error.strerror}")

    def _outcome(self, ending: Ending) -> Outcome:
        system, translator = self._system, self._system.translator
        counters = self._counters()
        statistics = {
            "dispatches": counters.dispatches,
            "cpu_fallbacks": counters.cpu_fallbacks,
            "traced_workgroups": counters.traced_workgroups,
            "kernels_translated": translator.translated,
            "instructions_translated": translator.instructions,
            "kernels_compiled": translator.compiled,
            "translate_seconds": round(translator.seconds, 6),
            "evictions": system.vram.evictions,
        }
        if system.config.hook == "count-bytes":
            statistics["bytes_loaded"], statistics["bytes_stored"] = counters.hooks
        notes = list(system.pending_notes)
        if not counters.dispatches:
            targets = [gpu.target for gpu in system.gpus]
            notes += self._hints.find(targets, Ending.HAS_FAILED in ending)
        stays = bool(ending & ~Ending.HAS_FAILED) or self._has_clients()
        ignored = (self._directory / "ignored-fault").exists()  # see native/preload/exit.c
        return Outcome(statistics, notes, system.has_failed, stays, system.has_timed_out, ignored)

    def _counters(self) -> abi.Counters:
        return abi.Counters.from_buffer_copy((self._directory / "counters").read_bytes())

    def _has_clients(self) -> bool:
        """A thread may be too busy to have noticed that its process has gone."""
        with self._lock:
            return not all(process.page.has_ended() for process in self._connections)

    def _accept(self, listener: socket.socket) -> None:
        try:
            connection = Connection(listener.accept()[0])
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE):
                self._reject(listener)
            return
        if connection.uid not in self._users or not self._start(self._serve_connection, connection):
            connection.close()

    def _reject(self, listener: socket.socket) -> None:
        self._fail("the driver has run out of file descriptors; raise `ulimit -n`")
        os.close(self._spare_file)
        with suppress(OSError):
            listener.accept()[0].close()
        self._spare_file = os.open(os.devnull, os.O_RDONLY)

    def _start(self, function: Callable[[Any], None], argument: Any) -> bool:
        try:
            threading.Thread(target=function, args=(argument,), daemon=True).start()
        except RuntimeError:
            self._fail("the driver cannot start a thread; raise `ulimit -u` and `ulimit -v`")
            return False
        return True

    def _fail(self, text: str) -> None:
        self._system.has_failed = True
        if text not in self._system.pending_notes:
            self._system.pending_notes.append(text)

    def _serve_connection(self, connection: Connection) -> None:
        process = None
        try:
            message, payload = connection.receive()
            try:
                if message.kind == Request.HELLO:
                    process = self._greet(connection, message.address)
                else:
                    self._administer(connection, message.kind, payload)
            except OSError as error:
                connection.order(Order.DONE, value=-(error.errno or errno.EIO))
            connection.flush()
            while process:
                answer(Call(self._system, process, connection), *connection.receive())
        except EOFError:
            pass
        except MemoryError:
            self._fail("the driver has run out of memory; is `ulimit -v` set?")
        except Exception:
            import traceback

            self._fail(f"this is a bug in the driver:\n{traceback.format_exc()}")
        with self._lock:
            if process in self._connections:
                self._connections[process].discard(connection)
            connection.close()

    def _greet(self, connection: Connection, number: int) -> Process:
        config, system = self._system.config, self._system
        with self._lock:
            process = system.processes.get(number) if number else self._admit(connection.pid)
            if not process:
                raise OSError(errno.ESRCH, "no such process")
            self._connections[process].add(connection)
        timeout = round(config.timeout * 1e9)
        settings = abi.Settings(process.number, config.threads, config.tier, config.stress, timeout)
        settings.uses_cuda, settings.tool = bool(config.nvidia_gpu), config.tool
        settings.shuffles, settings.seed = config.shuffle is not None, config.shuffle or 0
        settings.tallies, settings.debugs = config.tallies, config.debugs
        page = None if number else process.page.theirs
        try:
            if not number:
                self._hints.note(connection.pid)
            connection.order(Order.DONE, bytes(settings), file=page)
        finally:
            if page is not None:
                os.close(page)
        return process

    def _admit(self, pid: int) -> Process:
        if self._system.config.adapts and all(each.page.has_ended() for each in self._connections):
            from pumice.driver.server.adapting import adapt

            adapt(self._system, pid)
        self._system.translator.expect_work()
        process = Process(next(self._numbers), pid)
        if self._system.config.tool == abi.Tool.TRACE:
            from pumice.driver.explain.recorder import note_evictions

            note_evictions(self._system.config, process)
        if not self._start(self._reap, process):
            os.close(process.page.theirs)
            process.page.close()
            raise OSError(errno.EAGAIN, "no thread")
        self._system.processes[process.number], self._connections[process] = process, set()
        self._system.vram.add(process.tenant)
        return process

    def _reap(self, process: Process) -> None:
        process.page.wait_for_end()
        with self._lock:
            del self._system.processes[process.number]
            for connection in self._connections.pop(process):
                with suppress(OSError):
                    connection.socket.shutdown(socket.SHUT_RDWR)
        with process.lock:
            process.has_ended = True
            self._system.vram.remove(process.tenant)
            process.page.close()
        self._system.tallies.collect(process.number)
        with suppress(OSError, KeyError):
            if self._counters().dispatches:  # so no hint will be wanted
                self._hints.forget()
        if self._can_be_stopped and not self._connections:
            gc.collect()
            _tell_allocator("malloc_trim", 0)

    def _administer(self, connection: Connection, kind: int, payload: bytes) -> None:
        if kind == Request.PLUG:
            with self._lock:
                connection.order(Order.DONE, value=self._plug(payload.decode(errors="replace")))
        elif kind == Request.STOP and self._can_be_stopped:
            self._write_counts(os.fsdecode(payload))
            outcome = self._outcome(Ending(0))
            self._system.translator.close()
            remove_directory(self._directory)
            with suppress(EOFError):
                connection.order(Order.DONE, marshal.dumps(tuple(outcome)))
                connection.flush()
            os._exit(0)
        else:
            raise OSError(errno.EINVAL, "not a greeting")

    def _plug(self, name: str) -> int:
        """The index of such a GPU, which is added if there is none."""
        gpus = self._system.gpus
        if not self._system.config.plugs:
            raise OSError(errno.EPERM, "the GPUs are fixed")
        try:
            target = find_target(name)
        except Error:
            raise OSError(errno.EINVAL, "no such target") from None
        if target not in (gpu.target for gpu in gpus):
            if len(gpus) == abi.MOST_GPUS:
                raise OSError(errno.ENOSPC, "no slot is free")
            gpu = Gpu(len(gpus), target, self._system.config)
            add_gpu(self._directory, gpu, gpus)
            gpus.append(gpu)
        return next(gpu.index for gpu in gpus if gpu.target == target)
