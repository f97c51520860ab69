"""One socket between the driver and a process: requests in, orders out."""

import errno
import os
import socket
import struct
from contextlib import closing
from ctypes import sizeof
from pathlib import Path

from pumice.native.abi import Message, Order, Request

_LONGEST_MESSAGE, _HEADER = 1 << 30, sizeof(Message)


def peer_of(channel: socket.socket) -> tuple[int, int]:
    """Its process and its user."""
    credentials = channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    pid, uid, _ = struct.unpack("iII", credentials)
    return pid, uid


def own_user() -> int:
    """As Linux knows it, whatever fakeroot says."""
    ours, other = socket.socketpair()
    with ours, other:
        return peer_of(ours)[1]


class Connection:
    def __init__(self, peer: socket.socket) -> None:
        self.socket = peer
        self.pid, self.uid = peer_of(peer)
        self._input = peer.makefile("rb")
        self._output = bytearray()  # sent when an answer is needed, so most calls are one write

    def close(self) -> None:
        self._input.close()
        self.socket.close()

    def flush(self) -> None:
        try:
            self.socket.sendall(self._output, socket.MSG_NOSIGNAL)
        except OSError:
            raise EOFError from None
        self._output.clear()

    def receive(self) -> tuple[Message, bytes]:
        """Raises EOFError once the process has gone, or has lost its place in the stream."""
        if self._output:
            self.flush()
        try:
            message = Message.from_buffer_copy(self._input.read(_HEADER))
            payload = self._input.read(message.length) if message.length < _LONGEST_MESSAGE else b""
        except (OSError, ValueError):
            raise EOFError from None
        if len(payload) < message.length:
            raise EOFError
        return message, payload

    def order(
        self,
        kind: Order | Request,
        payload: bytes = b"",
        *,
        value: int = 0,
        address: int = 0,
        size: int = 0,
        file: int | None = None,
    ) -> None:
        header = bytes(Message(kind, value, address, size, len(payload)))
        if file is None:
            self._output += header
        else:  # it arrives with the first byte of the write that carries it
            self.flush()
            try:
                socket.send_fds(self.socket, [header[:1]], [file])
            except OSError:
                raise EOFError from None
            self._output += header[1:]
        self._output += payload

    def answer(self) -> tuple[int, bytes]:
        """The value and the bytes that answer the last order. An error is raised."""
        message, payload = self.receive()
        _check(message)
        return message.value, payload

    def read(self, address: int, size: int) -> bytes:
        self.order(Order.READ, address=address, size=size)
        data = self.answer()[1]
        if len(data) != size:
            raise EOFError
        return data

    def write(self, address: int, data: bytes) -> None:
        self.order(Order.WRITE, data, address=address)
        self.answer()

    def give_file(self, file: int, closes_on_exec: bool) -> int:
        """The descriptor that the process now has for it."""
        self.order(Order.KEEP_FILE, value=closes_on_exec, file=file)
        return self.answer()[0]

    def take_file(self, descriptor: int) -> int:
        """A descriptor of our own for one of the process's."""
        self.order(Order.SEND_FILE, value=descriptor)
        self.flush()
        try:
            header, files, _, _ = socket.recv_fds(self.socket, _HEADER, 1)
            message = Message.from_buffer_copy(header + self._input.read(_HEADER - len(header)))
        except (OSError, ValueError):
            raise EOFError from None
        if files:
            os.set_inheritable(files[0], False)
            return files[0]
        _check(message)
        raise OSError(errno.EMFILE, "the file was dropped")

    def say(self, text: str) -> None:
        """On the process's own stderr, since the driver has none."""
        self.order(Order.PRINT, f"pumice: {text}\n".encode(errors="replace"))


def _check(answer: Message) -> None:
    if answer.kind != Order.DONE:
        raise EOFError
    if answer.value < 0:
        raise OSError(min(-answer.value, 4095), "the process refused")


def dial(directory: Path) -> socket.socket:
    channel = socket.socket(socket.AF_UNIX)
    try:
        # Through a descriptor, since the directory's name may be too long for a socket's.
        handle = os.open(directory, os.O_PATH)
        try:
            channel.connect(f"/proc/self/fd/{handle}/socket")
        finally:
            os.close(handle)
    except OSError:
        channel.close()
        raise
    return channel


def ask(directory: Path, request: Request, payload: bytes = b"") -> tuple[int, bytes]:
    """One of the requests that come in place of a greeting."""
    with closing(Connection(dial(directory))) as connection:
        connection.order(request, payload)
        return connection.answer()
