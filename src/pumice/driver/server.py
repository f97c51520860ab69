"""The driver's process: a thread for each connection, until its owner and clients are gone."""

import marshal
import os
import select
import socket
import threading
from contextlib import suppress
from itertools import count
from pathlib import Path

from pumice.driver.config import Config
from pumice.driver.connection import Connection
from pumice.driver.instance import Outcome, remove_directory
from pumice.driver.process import Call, Process, System
from pumice.driver.programs import Programs
from pumice.driver.requests import answer
from pumice.native import abi


class Server:
    def __init__(self, directory: Path, config: Config) -> None:
        self._directory = directory
        self._system = System(config)
        self._programs = Programs()
        self._numbers = count(1)
        self._lock = threading.Lock()
        self._clients: dict[Connection, Process | None] = {}

    def serve(self, listener: socket.socket, owner: socket.socket) -> None:
        """The owner says, or shows by dying, that its program has ended."""
        try:
            while owner not in select.select([listener, owner], [], [])[0]:
                self._accept(listener)
            with suppress(OSError):
                outcome = self._outcome(has_failed=owner.recv(1) == b"\1")
                owner.sendall(marshal.dumps(tuple(outcome)), socket.MSG_NOSIGNAL)
            owner.close()
            while self._has_clients():
                if select.select([listener], [], [], 0.05)[0]:
                    self._accept(listener)
            remove_directory(self._directory)
        finally:
            self._system.translator.close()

    def _outcome(self, has_failed: bool) -> Outcome:
        system, translator = self._system, self._system.translator
        counters = abi.Counters.from_buffer_copy((self._directory / "counters").read_bytes())
        statistics = {
            "dispatches": counters.dispatches,
            "kernels_translated": translator.translated,
            "instructions_translated": translator.instructions,
            "kernels_compiled": translator.compiled,
            "translate_seconds": round(translator.seconds, 6),
        }
        if system.config.hook:
            statistics["bytes_loaded"], statistics["bytes_stored"] = counters.hooks
        notes = list(system.unsaid)
        if not counters.dispatches:
            notes += self._programs.hints(system.config.targets, has_failed)
        return Outcome(statistics, notes, system.has_failed, self._has_clients())

    def _has_clients(self) -> bool:
        """A thread may be too busy to have noticed that its process has gone."""
        with self._lock:
            poll = select.poll()
            for connection in self._clients:
                poll.register(connection.socket, select.POLLRDHUP)
            return len(poll.poll(0)) < len(self._clients)

    def _accept(self, listener: socket.socket) -> None:
        connection = Connection(listener.accept()[0])
        if connection.uid not in (os.geteuid(), 0):
            connection.close()
            return
        with self._lock:
            self._clients[connection] = None
        threading.Thread(target=self._converse, args=(connection,), daemon=True).start()

    def _converse(self, connection: Connection) -> None:
        try:
            call = Call(self._system, self._greet(connection), connection)
            while True:
                answer(call, *connection.receive())
        except EOFError:
            pass
        except Exception:
            import traceback

            self._system.has_failed = True
            self._system.unsaid.append(f"this is a bug in the driver:\n{traceback.format_exc()}")
        with self._lock:
            process = self._clients.pop(connection)
            if process and process not in self._clients.values():
                process.memory.free_all()
            connection.close()

    def _greet(self, connection: Connection) -> Process:
        number, config = connection.receive()[0].address, self._system.config
        with self._lock:
            known = (each for each in self._clients.values() if each and each.number == number)
            process = self._clients[connection] = next(known, None) or Process(next(self._numbers))
        if not number:
            self._programs.note(connection.pid)
        settings = abi.Settings(process.number, config.threads, config.tier, config.stress)
        connection.order(abi.Order.DONE, bytes(settings))
        return process
