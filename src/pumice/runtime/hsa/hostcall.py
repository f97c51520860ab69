"""The host's end of ROCm's hostcall buffer, through which HIP kernels print.

A wave pops a packet from the free stack, fills eight words for each lane, pushes it on the ready
stack, fires a signal's event, and waits until the packet's control word is cleared. A message may
take several packets; the first word says which part this is, and the reply gives the message's id.
"""

import ctypes
import struct
import sys
import threading
from contextlib import suppress
from itertools import count

from pumice.runtime.hsa.memory import Pool
from pumice.runtime.hsa.printf import format_message
from pumice.runtime.hsa.signal import Signals
from pumice.runtime.thunk.nodes import native_library

# The headers, the payloads, the signal, the free and ready stacks, and the mask of an index.
_BUFFER, _READY_OFFSET = struct.Struct("<6Q"), 32
_HEADER, _CONTROL_OFFSET = struct.Struct("<QQII"), 20  # next, active lanes, service, control
_LANE_SIZE, _PAYLOAD_SIZE = 64, 64 * 64
_PRINTF, _BEGIN, _END = 2, 1, 2


class Hostcalls:
    def __init__(self, pool: Pool, signals: Signals) -> None:
        self.unreported = ""  # a packet does not say whose it is, so any stream reports this
        self._thunk = pool.thunk
        self._count = 1 << pool.agent.resident_waves.bit_length()
        self._signal = signals.create(0)
        sizes = _BUFFER.size, self._count * _HEADER.size, self._count * _PAYLOAD_SIZE
        self._buffers = buffer, headers, payloads = [pool.allocate(size) for size in sizes]
        self.address = buffer.address
        self._headers, self._payloads = headers.view(), payloads.view()
        # Zero ends a stack, so each link has a tag above its index.
        for index in range(1, self._count):
            _HEADER.pack_into(self._headers, index * _HEADER.size, self._count + index - 1, 0, 0, 0)
        places = headers.address, payloads.address, self._signal.address
        _BUFFER.pack_into(buffer.view(), 0, *places, 2 * self._count - 1, 0, self._count - 1)
        self._messages: dict[int, bytearray] = {}
        self._ids = count(1)
        threading.Thread(target=self._listen, name="pumice-hostcall", daemon=True).start()

    def _listen(self) -> None:
        exchange, ages = native_library()["pumice_exchange"], [1]
        exchange.restype, exchange.argtypes = ctypes.c_uint64, (ctypes.c_uint64, ctypes.c_uint64)
        while True:
            self._thunk.wait([self._signal.event], ages, 1000)
            link, ready = exchange(self.address + _READY_OFFSET, 0), []
            while link:
                ready.append(link % self._count)
                link = _HEADER.unpack_from(self._headers, ready[-1] * _HEADER.size)[0]
            for index in reversed(ready):
                self._serve(index)

    def _serve(self, index: int) -> None:
        _, lanes, service, _ = _HEADER.unpack_from(self._headers, index * _HEADER.size)
        for lane in (lane for lane in range(64) if lanes >> lane & 1):
            start = index * _PAYLOAD_SIZE + lane * _LANE_SIZE
            payload = self._payloads[start : start + _LANE_SIZE]
            try:
                reply = self._print(payload) if service == _PRINTF else self._refuse(service)
            except Exception as error:  # if this thread ended, waves would wait for ever
                reply, self.unreported = 0, f"a kernel's printf failed on the host: {error!r}"
            payload[:8] = reply.to_bytes(8, "little")
        self._headers[index * _HEADER.size + _CONTROL_OFFSET] = 0

    def _print(self, payload: memoryview) -> int:
        descriptor = int.from_bytes(payload[:8], "little")
        if descriptor & _BEGIN:
            descriptor = next(self._ids) << 8 | descriptor & 0xFF & ~_BEGIN
        message = self._messages.setdefault(descriptor >> 8, bytearray())
        message += payload[8 : 8 + 8 * (descriptor >> 5 & 7)]
        if not descriptor & _END:
            return descriptor
        del self._messages[descriptor >> 8]
        text = format_message(bytes(message[8:]))
        with suppress(OSError, ValueError):  # the kernel must go on, though nobody reads
            print(text, end="", file=sys.stderr if message[0] & 1 else sys.stdout, flush=True)
        return len(text)

    def _refuse(self, service: int) -> int:
        self.unreported = (
            f"a kernel asked for hostcall service {service}, and only printf is supported"
        )
        return 0
