"""The driver's end of one socket to a process: requests in, orders out."""

import os
import socket
import struct
from ctypes import sizeof

from pumice.native.abi import Message, Order


class Connection:
    def __init__(self, peer: socket.socket) -> None:
        self.socket = peer
        credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        self.pid, self.uid, _ = struct.unpack("iII", credentials)
        self._input = peer.makefile("rb")
        self._output = (
            bytearray()
        )  # sent when an answer is needed, so that most calls are one write

    def close(self) -> None:
        self._input.close()
        self.socket.close()

    def receive(self) -> tuple[Message, bytes]:
        """Raises EOFError once the process has gone."""
        try:
            if self._output:
                self.socket.sendall(self._output, socket.MSG_NOSIGNAL)
                self._output.clear()
            message = Message.from_buffer_copy(self._input.read(sizeof(Message)))
            payload = self._input.read(message.length)
        except (OSError, ValueError):
            raise EOFError from None
        if len(payload) < message.length:
            raise EOFError
        return message, payload

    def order(
        self, kind: Order, payload: bytes = b"", *, value: int = 0, address: int = 0, size: int = 0
    ) -> None:
        self._output += bytes(Message(kind, value, address, size, len(payload)))
        self._output += payload

    def read(self, address: int, size: int) -> bytes:
        self.order(Order.READ, address=address, size=size)
        return self._answer()

    def write(self, address: int, data: bytes) -> None:
        self.order(Order.WRITE, data, address=address)
        self._answer()

    def say(self, text: str) -> None:
        """On the process's own stderr, since the driver has none."""
        self.order(Order.PRINT, f"pumice: {text}\n".encode(errors="replace"))

    def _answer(self) -> bytes:
        message, payload = self.receive()
        if message.value:
            raise OSError(-message.value, os.strerror(-message.value))
        return payload
