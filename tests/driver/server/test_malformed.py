"""Whatever one process sends, it gets an answer or an error, and the others go on."""

import ctypes
import errno
import os
import socket
import struct
from contextlib import closing, contextmanager

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import pumice
from pumice.driver.connection import Connection, dial
from pumice.driver.directory import find_started
from pumice.driver.state.gpu import FIRST_GPU_ID
from pumice.native import abi, uapi
from pumice.native.abi import Order, Request
from pumice.runtime.hsa import packets
from pumice.runtime.hsa.gpu import gpu_of
from pumice.runtime.hsa.queue import Queue
from pumice.runtime.thunk.kfd import open_thunk
from pumice.translate.cuda import abi as cuda_abi
from tests import rocm
from tests.driver.queues import run_packets, wait_until

IOCTLS = [each for each in vars(uapi).values() if isinstance(each, uapi.Ioctl)]
QUESTIONS = {Order.READ, Order.WRITE, Order.MOVE_TO_FILE, Order.VIEW_FILE, Order.KEEP_FILE}
NOWHERE = 0x10_0000_0000  # an address at which nothing is mapped
PLAUSIBLE = [0, 1, 2, 3, 4, 64, 4096, 1 << 16, 1 << 21, NOWHERE, FIRST_GPU_ID, 1 << 47, 2**64 - 1]
numbers = st.sampled_from(PLAUSIBLE) | st.integers(0, 2**64 - 1)
patient = settings(deadline=None, suppress_health_check=list(HealthCheck))


@pytest.fixture(scope="module")
def driver():
    name = f"malformed-{os.getpid()}"
    rocm.pumice("start", "--name", name).check_returncode()
    yield find_started(name)
    assert "bug in the driver" not in (said := rocm.pumice("stop", "--name", name).stderr), said


class Client(Connection):
    """A process that has no memory: whatever is read of it is `filling`."""

    filling = b"\0"

    def request(self, kind, payload=b"", **fields):
        self.order(kind, payload, **fields)
        while (order := self.receive()[0]).kind != Order.DONE:
            if order.kind in QUESTIONS:
                size = order.size * (order.kind == Order.READ)
                self.order(Order.DONE, (self.filling * size)[:size])
            elif order.kind == Order.SEND_FILE:
                self.order(Order.DONE, file=self.socket.fileno())
        return order.value

    def ioctl(self, ioctl, argument):
        node = abi.KFD_NODE if ioctl.family == "K" else 128
        return self.request(Request.IOCTL, bytes(argument), value=node, address=ioctl.request)


@contextmanager
def client_of(driver):
    """With an allocation, whose handle is 1. The greeting's file keeps the process alive."""
    with closing(Client(dial(driver))) as client:
        client.socket.settimeout(60)
        client.order(Request.HELLO)
        client.flush()
        _, (page,), _, _ = socket.recv_fds(client.socket, 1, 1)
        rest = ctypes.sizeof(abi.Message) + ctypes.sizeof(abi.Settings) - 1
        while rest:
            rest -= len(client.socket.recv(rest))
        try:
            memory = uapi.ALLOC_MEMORY_OF_GPU.argument(NOWHERE, 1 << 21, 0, 0, FIRST_GPU_ID, 1)
            assert client.ioctl(uapi.ALLOC_MEMORY_OF_GPU, memory) == 0
            yield client
        finally:
            os.close(page)


def test_ptx_is_refused_where_kernels_run_on_the_cpu(driver):
    request = cuda_abi.Request(key=abi.CodeKey(address=NOWHERE, gpu_id=FIRST_GPU_ID))
    with client_of(driver) as client:
        assert client.request(Request.CUDA, bytes(request)) == -errno.EINVAL


def test_a_shadow_unit_is_refused_where_nothing_is_checked(driver):
    key = abi.CodeKey(NOWHERE, FIRST_GPU_ID, 32, abi.MODE_SHADOWED)
    with client_of(driver) as client:
        assert client.request(Request.UNIT, bytes(key)) == -errno.EINVAL


def assert_is_served(client):
    assert client.ioctl(uapi.GET_VERSION, uapi.GET_VERSION.argument()) == 0


@st.composite
def filled(draw, structure):
    value = structure()
    for name, kind in structure._fields_:
        if issubclass(kind, ctypes.Structure):
            setattr(value, name, draw(filled(kind)))
        elif not issubclass(kind, ctypes.Array):
            usual = {"gpu_id": [FIRST_GPU_ID], "handle": [1], "address": [NOWHERE]}.get(name)
            setattr(value, name, draw(st.sampled_from(usual or PLAUSIBLE) | numbers))
    return value


calls = st.sampled_from(IOCTLS).flatmap(
    lambda each: st.tuples(st.just(each), filled(each.argument))
)


@patient
@given(st.lists(calls, min_size=5, max_size=12), st.binary(min_size=1, max_size=4))
def test_any_ioctls_are_answered(driver, script, filling):
    with client_of(driver) as client:
        client.filling = filling
        for ioctl, argument in script:
            assert -4096 < client.ioctl(ioctl, argument) <= 0
        assert_is_served(client)


structures = st.sampled_from([abi.CodeKey, abi.Report, abi.Profile, abi.Part, abi.Extent])
payloads = st.binary(max_size=80) | structures.flatmap(filled).map(bytes)


@settings(patient, max_examples=300)
@given(st.integers(0, len(Request) + 2), st.sampled_from([0, 1, 128, 129, -1]), numbers, payloads)
def test_any_request_is_answered(driver, kind, value, address, payload):
    with client_of(driver) as client:
        result = client.request(kind, payload, value=value, address=address)
        assert result < 0 if kind in (Request.HELLO, Request.STOP) else result <= 0
        assert_is_served(client)


@patient
@given(st.binary(max_size=100), st.booleans())
def test_a_broken_stream_ends_only_its_own_connection(driver, noise, has_greeted):
    with client_of(driver) as bystander:
        with client_of(driver) if has_greeted else closing(Client(dial(driver))) as client:
            client.socket.sendall(b"\0" * 4 + noise)
        assert_is_served(bystander)


@pytest.fixture(scope="module")
def context():
    thunk = open_thunk(None)
    return gpu_of(thunk, thunk.agents[0])


@pytest.mark.parametrize("number", [0x01, 0x08, 0x09, 0x0A, 0x0B, 0x0C, 0x16, 0x20])
@pytest.mark.parametrize("address", [0, NOWHERE, 2**64 - 8])
def test_a_wild_argument_gives_efault(context, number, address):
    with pytest.raises(pumice.Error, match=os.strerror(errno.EFAULT)):
        context.thunk._call(
            uapi.Ioctl("K", number, uapi.SVM.argument).request, ctypes.c_char.from_address(address)
        )


@pytest.mark.parametrize("count", [1, 2**32 - 1])
def test_a_wild_list_of_events_is_refused(context, count):
    with pytest.raises(pumice.Error, match=r"Bad address|Invalid argument"):
        context.thunk.call(uapi.WAIT_EVENTS, events_ptr=NOWHERE, num_events=count)


def test_memory_that_the_process_lacks_cannot_be_shared(context):
    with pytest.raises(pumice.Error, match=os.strerror(errno.EFAULT)):
        context.thunk.share(NOWHERE, 1 << 30)


def assert_a_queue_works(context):
    queue = Queue(context.pool, context.signals)
    queue.submit(packets.barrier())
    wait_until(lambda: queue.completed)
    queue.destroy()


@patient
@given(
    st.sampled_from([0, 2, 3, 4, 5, 0xFF]),
    st.integers(1, 4),
    st.lists(st.sampled_from(PLAUSIBLE), min_size=7, max_size=7),
)
def test_any_packet_ends_or_halts_its_queue(context, kind, setup, words):
    queue = Queue(context.pool, context.signals)
    queue.submit(struct.pack("<HHI6Q", kind, setup, words[0] % 2**32, *words[1:]))
    wait_until(lambda: queue.completed or queue.errors)
    if kind in (2, 4, 0xFF):  # there is no kernel at any of those addresses
        assert queue.errors
    queue.destroy()
    assert_a_queue_works(context)


@patient
@given(
    st.integers(0, 20), st.integers(0, 2**24 - 1), st.lists(st.sampled_from(PLAUSIBLE), max_size=7)
)
def test_any_copy_packet_ends_or_halts_its_queue(context, opcode, flags, words):
    run_packets(context, struct.pack(f"<I{len(words)}Q", flags << 8 | opcode, *words))
    assert_a_queue_works(context)


@patient
@given(
    st.sampled_from([0x10, 0x15, 0x16, 0x1E, 0x22, 0x23, 0x37, 0x3F, 0x40, 0x49, 0x50, 0x76, 0x93]),
    st.integers(0, 2**32 - 1),
    st.lists(st.sampled_from(PLAUSIBLE), max_size=5),
)
def test_any_command_ends_or_halts_its_queue(context, opcode, first, words):
    header = 3 << 30 | 2 * len(words) << 16 | opcode << 8
    data = struct.pack(f"<II{len(words)}Q", header, first, *words)
    queue, buffer = Queue(context.pool, context.signals), context.pool.allocate(len(data))
    buffer.view()[:] = data
    queue.submit(packets.run_commands(buffer.address, len(data)))
    wait_until(lambda: queue.completed or queue.errors)
    queue.destroy()
    assert_a_queue_works(context)


def test_a_null_kernel_is_invalid_code_and_no_memory_fault(context):
    queue = Queue(context.pool, context.signals)
    queue.submit(packets.dispatch(1, (1, 1, 1), (1, 1, 1), 0, 0, kernel=0, kernarg=0))
    wait_until(lambda: queue.errors)
    assert queue.errors == 1 << 18 - 1  # Linux's EC_QUEUE_PACKET_DISPATCH_CODE_INVALID
    queue.destroy()
