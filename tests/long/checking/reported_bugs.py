"""Reported bugs under `pumice check`: `python -m tests.long.checking.reported_bugs FOLDER`.

The folder's `cases.tsv` gives each program's name, ROCm and target. `NAME 1` must get a finding at
the line marked HERE, and `NAME 0` none. If the folder has them, these are run too:

    more.hip   a bug for each of the arguments that its first line lists after a colon
    *.py       a bug each, for the Python of scripts/frameworks
    clean/     correct programs; a .cpp calls ROCm's libraries, as each `c == "NAME"` in it says
"""

import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import click

from tests.rocm import CHECKOUT, ROCM, pumice

PACKAGES = {
    ".cpp": ["librocblas-dev", "librocsolver-dev", "librocfft-dev"],
    ".f90": ["gfortran", "gcc-offload-amdgcn"],
}
LIBRARIES = "-D__HIP_PLATFORM_AMD__", "-lrocblas", "-lrocsolver", "-lrocfft", "-lamdhip64"


class Program(NamedTuple):
    source: Path
    rocm: str
    target: str

    def lines_with(self, pattern):
        lines = enumerate(self.source.read_text().splitlines(), 1)
        return {number for number, line in lines if re.search(pattern, line)}

    def command(self, directory):
        """Builds it, if need be."""
        if self.source.suffix == ".py":
            subprocess.run([CHECKOUT / "scripts/frameworks", "install", "cupy"], check=True)
            return [CHECKOUT / "scripts/frameworks", "run", "python", self.source]
        path = directory / f"{self.source.stem}-{self.rocm}-{self.target}"
        compiler = {
            ".hip": [
                "hipcc",
                self.source,
                "-std=c++17",
                f"--offload-arch={self.target.split(',')[0]}",
            ],
            ".cpp": ["g++", self.source, *LIBRARIES],
            ".f90": [
                "gfortran",
                self.source,
                "-fopenmp",
                f"-foffload-options=-march={self.target}",
            ],
        }[self.source.suffix]
        if not path.exists() or path.stat().st_mtime < self.source.stat().st_mtime:
            command = [*ROCM, *compiler, "-w", "-O2", "-g", "-o", path]
            environment = os.environ | {"PUMICE_ROCM": self.rocm}
            install = [ROCM[0], "install", *PACKAGES.get(self.source.suffix, ())]
            subprocess.run(install, env=environment, check=True)
            subprocess.run(command, env=environment, cwd=self.source.parent, check=True)
        return [*ROCM, path]

    def check(self, directory, *arguments):
        """Its status, its findings, and what it printed."""
        output = directory / f"findings-{os.getpid()}.json"
        options = ["--gpu", self.target, "--json", output, "--nan-check", "--timeout", "5m"]
        command = [*self.command(directory), *arguments]
        settings = {"environment": {"PUMICE_ROCM": self.rocm}, "cwd": self.source.parent}
        result = pumice("check", *options, "--", *command, timeout=None, **settings)
        findings = json.loads(output.read_text())["findings"]
        output.unlink()
        return result.returncode, findings, result.stdout + result.stderr


class Tally:
    def __init__(self, directory, is_verbose):
        self.directory, self.is_verbose = directory, is_verbose
        self.found, self.clean = [], []

    def show(self, name, outcome, text):
        print(
            f"{name:<28}{outcome}", text * self.is_verbose, sep="\n" * self.is_verbose, flush=True
        )

    def bug(self, name, program, lines, *arguments):
        """With no lines, any finding will do."""
        _, findings, text = program.check(self.directory, *arguments)
        kinds = {
            each["kind"]
            for each in findings
            for place in (each, each["other"] or each)
            if not lines or (place["file"] == str(program.source) and place["line"] in lines)
        } - {"unchecked"}
        self.found.append(bool(kinds))
        elsewhere = ", ".join(f"{each['kind']} at {each['line']}" for each in findings)
        self.show(name, ", ".join(sorted(kinds)) or f"MISSED {elsewhere}", text)

    def twin(self, name, program, *arguments):
        status, findings, text = program.check(self.directory, *arguments)
        self.clean.append(not status and not findings)
        self.show(name, "clean" if self.clean[-1] else f"NOT CLEAN: status {status}", text)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("names", nargs=-1)
@click.option("--build", type=Path, default=CHECKOUT / "build/bugs", help="Keeps the programs.")
@click.option("--rocm", help="Instead of each program's own.")
@click.option("--gpu", help="Likewise.")
@click.option("--misses", default=0, help="How many bugs may be missed.")
@click.option("--verbose", is_flag=True, help="Show what each run prints.")
def main(folder, names, build, rocm, gpu, misses, verbose):
    build.mkdir(parents=True, exist_ok=True)
    tally = Tally(build.resolve(), verbose)

    def wanted(pattern, own_rocm="7.2", own_target="gfx942"):
        paths = (each for each in sorted(folder.glob(pattern)) if not names or each.stem in names)
        return [Program(each, rocm or own_rocm, gpu or own_target) for each in paths]

    with (folder / "cases.tsv").open() as table:
        for row in csv.DictReader(table, delimiter="\t"):
            for program in wanted(f"{row['name']}.hip", row["rocm"], row["target"]):
                tally.bug(row["name"], program, program.lines_with("// HERE"), 1)
                tally.twin("  its twin", program, 0)
    for program in wanted("more.hip"):
        for name in program.source.read_text().partition("\n")[0].rpartition(":")[2].split():
            tally.bug(f"more {name}", program, program.lines_with(rf'void {name}\(|"{name}"'), name)
    for program in wanted("*.py"):
        tally.bug(program.source.name, program, ())
    for program in (*wanted("clean/*.[ch]*p"), *wanted("clean/*.f90", own_target="gfx90a")):
        calls = dict.fromkeys(re.findall(r'c == "(\w+)"', program.source.read_text()))
        tally.twin(f"clean/{program.source.name}", program, *calls)
    print(f"{sum(tally.found)} of {len(tally.found)} bugs were found")
    print(f"{sum(tally.clean)} of {len(tally.clean)} correct programs were clean")
    sys.exit(
        tally.found.count(False) > misses or not all(tally.clean) or not tally.found + tally.clean
    )


if __name__ == "__main__":
    main()
