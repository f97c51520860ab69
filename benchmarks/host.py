"""Runs kernels for `kernels.py`, which sends a method's name and arguments as a line of JSON.

    host.py opencl ICD_LOADER SOURCE...   or   host.py plain LIBRARY

It needs only Python's own library, so that it also runs in the ROCm root.
"""

import ctypes
import json
import sys
import time
from ctypes import byref, c_float, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path

ALL_DEVICES, READ_WRITE = 0xFFFFFFFF, 1


def scalar(value):
    return c_float(value) if isinstance(value, float) else c_int(value)


class OpenCl:
    def __init__(self, loader, *sources):
        self.library = ctypes.CDLL(loader)
        platform, device = c_void_p(), c_void_p()
        self.call("GetPlatformIDs", 1, byref(platform), None)
        self.call("GetDeviceIDs", platform, c_uint64(ALL_DEVICES), 1, byref(device), None)
        self.context = self.create("Context", None, 1, byref(device), None, None)
        self.queue = self.create("CommandQueue", self.context, device, c_uint64(0))
        text = ctypes.c_char_p(b"".join(Path(each).read_bytes() for each in sources))
        self.program = self.create("ProgramWithSource", self.context, 1, byref(text), None)
        self.call("BuildProgram", self.program, 0, None, None, None, None)
        self.buffers, self.clock = [], time.perf_counter

    def use_processor_time(self):
        self.clock = time.process_time

    def call(self, name, *arguments):
        if error := self.library[f"cl{name}"](*arguments):
            sys.exit(f"cl{name} gave {error}")

    def create(self, name, *arguments):
        function, error = self.library[f"clCreate{name}"], c_int()
        function.restype = c_void_p
        handle = c_void_p(function(*arguments, byref(error)))
        if error:
            sys.exit(f"clCreate{name} gave {error.value}")
        return handle

    def transfer(self, direction, buffer, data):
        size = c_size_t(len(data))
        self.call(
            f"Enqueue{direction}Buffer",
            self.queue,
            buffer,
            1,
            c_size_t(0),
            size,
            data,
            0,
            None,
            None,
        )

    def unload(self):
        while self.buffers:
            self.call("ReleaseMemObject", self.buffers.pop())

    def load(self, name, grid, workgroup, arguments):
        """A string among the arguments names a file with a buffer's bytes."""
        self.unload()
        kernel = self.create("Kernel", self.program, name.encode())
        for index, argument in enumerate(arguments):
            if isinstance(argument, str):
                data = Path(argument).read_bytes()
                value = self.create(
                    "Buffer", self.context, c_uint64(READ_WRITE), c_size_t(len(data)), None
                )
                self.transfer("Write", value, data)
                self.buffers.append(value)
            else:
                value = scalar(argument)
            self.call("SetKernelArg", kernel, index, c_size_t(ctypes.sizeof(value)), byref(value))
        sizes = [(c_size_t * len(grid))(*each) for each in (grid, workgroup)]
        self.launch = self.queue, kernel, len(grid), None, *sizes, 0, None, None

    def run(self, times):
        enqueue, finish = self.library.clEnqueueNDRangeKernel, self.library.clFinish
        start = self.clock()
        for _ in range(times):
            if error := enqueue(*self.launch) or finish(self.queue):
                sys.exit(f"the launch gave {error}")
        return (self.clock() - start) / times

    def resident_bytes(self):
        return int(Path("/proc/self/statm").read_text().split()[1]) * 4096

    def result(self, initial, path):
        """Run once more from the result buffer's first contents, and save it."""
        data = ctypes.create_string_buffer(Path(initial).read_bytes(), Path(initial).stat().st_size)
        self.transfer("Write", self.buffers[0], data)
        self.run(1)
        self.transfer("Read", self.buffers[0], data)
        Path(path).write_bytes(data)


class Plain:
    def __init__(self, library):
        self.library = ctypes.CDLL(library)

    def load(self, name, grid, workgroup, arguments):
        self.function = self.library[name]
        self.arguments = [
            self.read(each) if isinstance(each, str) else scalar(each) for each in arguments
        ]
        self.arguments.append(c_int(grid[0]))

    def read(self, path):
        return ctypes.create_string_buffer(Path(path).read_bytes(), Path(path).stat().st_size)

    def run(self, times):
        start = time.perf_counter()
        for _ in range(times):
            self.function(*self.arguments)
        return (time.perf_counter() - start) / times

    def result(self, initial, path):
        self.arguments[0] = self.read(initial)
        self.run(1)
        Path(path).write_bytes(self.arguments[0])


if __name__ == "__main__":
    host = {"opencl": OpenCl, "plain": Plain}[sys.argv[1]](*sys.argv[2:])
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(host, method)(*arguments)), flush=True)
