"""The processes that run LLVM: their priorities, their deaths, and that none is left behind."""

import os
import signal
import time
from contextlib import closing

import psutil
import pytest

from pumice.errors import Error
from pumice.translate.service import workers as module
from pumice.translate.service.workers import Workers


def children(pid):
    return {child.pid for child in psutil.Process(pid).children()}


class Watched(Workers):
    def __init__(self):
        super().__init__(2)
        self._others = children(os.getpid())

    def work(self, gives_way=False):
        assert self.run("describe_host", "x86-64-v2", gives_way=gives_way).cpu == "x86-64-v2"

    def servers(self):
        return children(os.getpid()) - self._others

    def processes(self):
        (server,) = self.servers()
        return server, children(server)


@pytest.fixture
def workers():
    with closing(Watched()) as workers:
        yield workers


def test_one_server_forks_a_worker_for_each_priority_and_they_are_used_again(workers):
    for gives_way in (False, True, False, True):
        workers.work(gives_way)
    niceness = sorted(os.getpriority(os.PRIO_PROCESS, pid) for pid in workers.processes()[1])
    assert niceness == [os.getpriority(os.PRIO_PROCESS, 0), 19]


def test_closing_leaves_no_process_not_even_one_that_is_stuck(workers):
    workers.work()
    server, (worker,) = workers.processes()
    os.kill(worker, signal.SIGSTOP)
    workers.close()
    assert not any(map(psutil.pid_exists, (server, worker)))
    with pytest.raises(Error, match="shutting down"):
        workers.work()


@pytest.mark.parametrize(
    ("cause", "words"), [(signal.SIGKILL, "was killed"), (signal.SIGSEGV, "Segmentation fault")]
)
def test_a_workers_death_fails_one_job_and_says_why(workers, cause, words):
    workers.work()
    _, (worker,) = workers.processes()
    os.kill(worker, cause)
    with pytest.raises(Error, match=words):
        workers.work()
    workers.work()


def test_a_server_that_has_died_is_replaced(workers):
    workers.prepare()
    (server,) = workers.servers()
    os.kill(server, signal.SIGKILL)
    os.waitid(os.P_PID, server, os.WEXITED | os.WNOWAIT)
    workers.work()
    assert server not in workers.servers()


def test_a_server_that_cannot_load_llvm_says_so(workers, tmp_path, monkeypatch):
    (tmp_path / "llvmlite.py").write_text("raise OSError('libllvmlite.so is missing')")
    monkeypatch.setattr("sys.path", [str(tmp_path)] * 2)
    with pytest.raises(Error, match=r"libllvmlite\.so is missing"):
        workers.work()


def test_idle_processes_end_and_start_again_on_demand(workers, monkeypatch):
    monkeypatch.setattr(module, "_IDLE_SECONDS", 0.1)
    workers.work()
    while workers.servers():
        time.sleep(0.05)
    workers.work()
