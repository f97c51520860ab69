"""Processes that want twice the VRAM that there is, some killed: `python -m tests.driver.soak`."""

import json
import os
import random
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import click

from tests import rocm
from tests.conftest import PROGRAMS

MEGABYTES = 64  # for each process
PATIENCE = 120  # seconds without a finished round that count as a hang


class Usage(NamedTuple):
    megabytes: float
    files: int
    threads: int
    vram: int

    def is_back_to(self, start):
        return self.files <= start.files and self.threads <= start.threads and not self.vram


class Driver:
    def __init__(self, vram):
        self.name = ["--name", f"soak-{os.getpid()}"]
        rocm.pumice(
            "start", *self.name, "--gpu", rocm.RDNA, "--vram", f"{vram}M"
        ).check_returncode()
        lines = rocm.pumice("env", "--plain", *self.name).stdout.splitlines()
        self.environment = os.environ | dict(line.split("=", 1) for line in lines)
        self.process = process_of(self.environment["PUMICE_DRIVER"])

    def usage(self):
        command = ["cat", "/sys/class/drm/card0/device/mem_info_vram_used"]
        vram = int(subprocess.check_output(command, env=self.environment))
        time.sleep(0.2)  # that was a client too
        status = dict(
            line.split(":") for line in (self.process / "status").read_text().splitlines()
        )
        files = len(list((self.process / "fd").iterdir()))
        return Usage(int(status["RssAnon"].split()[0]) / 1024, files, int(status["Threads"]), vram)

    def usage_at_rest(self, start):
        """Its translators go some seconds after their last job."""
        deadline = time.monotonic() + PATIENCE
        while not (usage := self.usage()).is_back_to(start) and time.monotonic() < deadline:
            time.sleep(1)
        return usage

    def stop(self, directory):
        result = rocm.pumice("stop", *self.name, "--stats", directory / "stats")
        assert (result.returncode, result.stderr) == (0, "")
        return json.loads((directory / "stats").read_text())


def process_of(directory):
    """The driver's own, in /proc."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "fd/2").readlink() == Path(directory, "log"):
                return process
    raise LookupError(f"no driver serves {directory}")


class Client:
    def __init__(self, driver, program, streams):
        self.output = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the client)
        self.process = subprocess.Popen(
            [*rocm.ROCM, program, str(streams), str(MEGABYTES)],
            env=driver.environment | {"GPU_MAX_HW_QUEUES": str(streams)},
            stdin=subprocess.PIPE,
            stdout=self.output,
            stderr=self.output,
        )
        self.rounds, self.advanced_at = 0, time.monotonic()

    def said(self):
        return os.pread(self.output.fileno(), 1 << 24, 0).decode()

    def check_progress(self):
        said = self.said()
        assert self.process.poll() is None, said.lstrip(".")
        assert not said.strip("."), said.lstrip(".")
        if len(said) > self.rounds:
            self.rounds, self.advanced_at = len(said), time.monotonic()
        assert time.monotonic() - self.advanced_at < PATIENCE, "a process hangs"

    def kill(self):
        self.process.kill()
        self.process.communicate()
        self.output.close()

    def finish(self):
        self.process.communicate(timeout=PATIENCE)
        assert self.process.returncode == 0, self.said().lstrip(".")
        assert self.said().endswith(" checks, 0 failed\n")


def churn(start_client, processes, seconds):
    """How many were killed, and the rounds that all finished."""
    clients, kills, rounds = [start_client() for _ in range(processes)], 0, 0
    try:
        end = None
        while not end or time.monotonic() < end:
            time.sleep(random.uniform(0, min(seconds / 3, 4)))
            for client in clients:
                client.check_progress()
            if not end and all(client.rounds for client in clients):
                end = time.monotonic() + seconds
            if end and seconds:
                victim = clients.pop(random.randrange(processes))
                victim.kill()
                kills, rounds = kills + 1, rounds + victim.rounds
                clients.append(start_client())
        for client in clients:
            client.finish()
        return kills, rounds + sum(client.rounds for client in clients)
    finally:
        for client in clients:
            if client.process.poll() is None:
                client.kill()


def soak(program, directory, seconds, processes, streams):
    driver = Driver(processes * MEGABYTES // 2)
    try:
        start = Usage(*map(min, driver.usage(), driver.usage()))

        def start_client():
            return Client(driver, program, streams)

        churn(start_client, processes, seconds / 10)  # in which the driver loads what it needs
        before = driver.usage()._replace(files=start.files, threads=start.threads)
        kills, rounds = churn(start_client, processes, seconds)
        after = driver.usage_at_rest(start)
    finally:
        stats = driver.stop(directory)
    print(f"{rounds} rounds, {kills} kills, {stats['evictions']} evictions\n{before}\n{after}")
    assert kills
    assert stats["evictions"]
    assert after.is_back_to(start)
    assert after.megabytes < 1.25 * before.megabytes  # the allocator keeps some


@click.command()
@click.option("--seconds", default=600.0)
@click.option("--processes", default=8)
@click.option("--streams", default=16)
def main(seconds, processes, streams):
    with tempfile.TemporaryDirectory() as name:
        program = Path(name, "soak")
        flags = ["-std=c++17", "-O3", f"--offload-arch={rocm.RDNA}"]
        rocm.tool("hipcc", PROGRAMS / "soak.hip", *flags, "-o", program)
        soak(program, Path(name), seconds, processes, streams)


if __name__ == "__main__":
    main()
