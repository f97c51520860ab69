import signal
import subprocess
import sys
from contextlib import redirect_stdout
from io import BytesIO

import pytest

import pumice
from tests import rocm
from tests.conftest import PROGRAMS


def assert_works(gpu, module):
    place = gpu.zeros(1, "f4")
    module["store(float*)"][1, 1](place)
    assert place[0] == 2


def test_a_fault_raises_once_at_the_next_synchronisation(gpu, module):
    values = gpu.zeros(1024, "i4")
    module["store(int*, long)"][4, 64](values, 1024)
    later = gpu.default_stream.record()
    with pytest.raises(
        pumice.Error,
        match=f"kernel store caused a memory fault at address {values.address + 4096:#x}",
    ):
        values.numpy()
    assert_works(gpu, module)
    with pytest.raises(pumice.Error, match="memory fault"):
        later.synchronize()


def test_a_fault_fails_only_its_stream_and_those_that_wait_for_it(gpu, module):
    faulty, waiting = gpu.stream(), gpu.stream()
    module["store(int*, long)"][1, 1](None, 0, stream=faulty)
    waiting.wait(faulty.record())
    module["count"][1, 1]()
    gpu.default_stream.synchronize()
    with pytest.raises(pumice.Error, match="waited for work that failed"):
        waiting.synchronize()
    with pytest.raises(pumice.Error, match="at address 0x0"):
        faulty.synchronize()


def test_a_failed_assert_prints_and_raises(gpu, module, capsys):
    module["speak"][1, 2](1)
    with pytest.raises(pumice.Error, match="kernel speak trapped"):
        gpu.synchronize()
    assert "assertion `threadIdx.x < limit' failed" in capsys.readouterr().out
    assert_works(gpu, module)


def test_a_full_device_says_so_and_recovers(gpu):
    most = gpu.empty(gpu.free_memory - (1 << 20), "u1")
    with pytest.raises(pumice.Error, match="device is out of memory"):
        gpu.empty(2 << 20, "u1")
    del most
    assert gpu.empty(2 << 20, "u1").nbytes == 2 << 20
    with pytest.raises(pumice.Error, match="device is out of memory"):
        gpu.empty((2**40, 2**40))


def test_a_closed_device_refuses_everything(gpu, module):
    values, kernel, stream = gpu.zeros(1), module["count"], gpu.stream()
    gpu.close()
    for use in (
        values.numpy,
        kernel[1, 1],
        stream.record,
        gpu.synchronize,
        lambda: gpu.zeros(1),
        lambda: gpu.compile(""),
    ):
        with pytest.raises(pumice.Error, match="the device is closed"):
            use()


def test_a_gpu_that_is_not_there_lists_those_that_are():
    with pytest.raises(pumice.Error, match="gfx908, gfx90a"):
        pumice.Device("gfx1")
    with pytest.raises(pumice.Error, match="no gfx90a with index 1"):
        pumice.Device("gfx90a", index=1)
    with pytest.raises(pumice.Error, match="cannot open the GPUs behind /none/kfd"):
        pumice.Device(kfd="/none/kfd")


def script(name):
    return [sys.executable, "-u", PROGRAMS / "scenes.py", name]


def test_ctrl_c_stops_an_endless_kernel():
    with subprocess.Popen(script("endless"), stdout=subprocess.PIPE, text=True) as run:
        assert run.stdout.readline() == "running\n"
        run.send_signal(signal.SIGINT)
        assert run.communicate(timeout=60)[0] == "interrupted\n2.0\n"


@pytest.mark.parametrize("name", ["exits_while_running", "forks", "has_faulthandler"])
def test_the_interpreter_ends_cleanly(name):
    result = subprocess.run(script(name), capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout) == (0, "2.0\n"), result.stderr


def test_work_that_nothing_waits_for_still_prints_and_fails():
    result = subprocess.run(script("exits_without_waiting"), capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, " 0|ab  |10000000000|0.00|z%\n")
    assert "kernel store caused a memory fault at address 0x0" in result.stderr


def test_printf_that_finds_no_room_is_a_failure(gpu, monkeypatch, capsys):
    monkeypatch.setattr("pumice.runtime.hsa.printf.BUFFER_SIZE", 4096)
    source = 'kernel void speak() { printf("%d\\n", (int)get_global_id(0)); }'
    speak = gpu.compile(source, language="opencl")["speak"]
    speak[2, 250]()
    gpu.synchronize()
    assert sorted(map(int, capsys.readouterr().out.split())) == list(range(500))
    speak[3, 250]()
    with pytest.raises(pumice.Error, match=r"kernel speak filled .* output is missing"):
        gpu.synchronize()


def test_printf_that_fails_on_the_host_is_a_failure_and_the_next_one_works(gpu, module, capsys):
    with redirect_stdout(BytesIO()), pytest.raises(pumice.Error, match=r"printf failed.*TypeError"):
        module["speak"][1, 1](1)
        gpu.synchronize()
    module["speak"][1, 1](1)
    gpu.synchronize()
    assert capsys.readouterr().out == " 0|ab  |10000000000|0.00|z%\n"


def test_a_hostcall_that_is_not_served_is_a_failure(gpu):
    source = """__global__ void ask() {
        auto *buffer = (__hostcall::Buffer *)__HIDDEN(ulong, __hostcall::HIDDEN_OFFSET);
        ulong packet = __hostcall::pop(buffer);
        auto *header = &buffer->headers[packet & buffer->index_mask];
        header->lanes = 1, header->service = 3, header->control = 1;
        __hostcall::push(buffer, &buffer->ready, packet);
        __hostcall::ring(buffer->doorbell);
        while (__atomic_load_n(&header->control, __ATOMIC_ACQUIRE)) {}
    }"""
    gpu.compile(source)["ask"][1, 1]()
    with pytest.raises(pumice.Error, match="hostcall service 3"):
        gpu.synchronize()


def test_under_pumice_run_a_feature_that_is_asked_for_is_had():
    result = rocm.pumice("run", "--gpu", "gfx90a:xnack+", "--", *script("asks_for_features"))
    assert (result.stdout, result.stderr) == ("gfx90a\n", "")


def test_under_pumice_run_the_gpus_are_that_runs(tmp_path):
    result = rocm.pumice(
        "run", "--gpu", "gfx90a", "--stats", tmp_path / "stats", "--", *script("through_kfd")
    )
    assert (result.stdout, result.stderr) == ("gfx90a\n2.0\n", "")
    assert '"dispatches": 1' in (tmp_path / "stats").read_text()
