import json
import os
import subprocess
import sys
from contextlib import ExitStack

import psutil

from tests.rocm import PUMICE, pumice
from tests.testing.suite import junit_results, numbers_in, wait_until


def test_a_cluster_that_loses_a_worker_reports_what_this_machine_does(made_up, tmp_path):
    ran, gate, contact = tmp_path / "ran", tmp_path / "gate3", tmp_path / "scheduler.json"
    environment = {"LAST": "9", "RAN": str(ran), "GATE": str(tmp_path / "gate")}
    suite = made_up("Numbered/*:Kernel.Runs:Trouble.Crashes:Trouble.Skips")
    gate.touch()
    with ExitStack() as stack:

        def start(*command):
            process = subprocess.Popen(command, env=os.environ | environment, cwd=tmp_path)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        def dask(*words):
            options = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
            return start(
                sys.executable, "-m", "dask", *words, *options, "--scheduler-file", contact
            )

        dask("scheduler", "--port=0")
        wait_until(lambda: contact.exists() and contact.read_text().rstrip().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        workers = [dask("worker", "--nthreads=1", "--no-nanny") for _ in range(2)]
        flags = ["--scheduler", address, "-j2", "--junit", tmp_path / "cluster.xml"]
        flags += ["--resume", tmp_path / "log"]
        client = start(*PUMICE, "test", *flags, *suite)

        def busy():
            return [each for each in workers if psutil.Process(each.pid).children()]

        # In the end, only the batch that waits at the gate is left.
        wait_until(lambda: {3, 9} <= set(numbers_in(ran)) and len(busy()) == 1)
        victim = busy()[0]
        orphans = psutil.Process(victim.pid).children()
        victim.kill()
        wait_until(lambda: not any(map(is_running, orphans)))
        gate.unlink()
        assert client.wait(120) == 1
        assert "Resuming with 13 of 13" in pumice("test", *flags, *suite, cwd=tmp_path).stderr
    assert numbers_in(ran).count(3) == 2
    pumice("test", "-j1", "--junit", tmp_path / "local.xml", *suite, environment=environment)
    assert len(junit_results(tmp_path / "local.xml")) == 13
    assert junit_results(tmp_path / "cluster.xml") == junit_results(tmp_path / "local.xml")


def test_a_bad_address_is_explained():
    result = pumice("test", "--scheduler", "bogus://", "true")
    assert result.returncode == 125
    assert result.stderr.startswith("pumice: the cluster at bogus:// failed")
    assert "Traceback" not in result.stderr


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
