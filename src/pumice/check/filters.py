"""Which findings the user wants: by kernel, and by a file of suppressions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from pumice.check.findings import KINDS, Finding
from pumice.errors import Error, on_os_error

# A rule for the kind that these would be, were their cause not known, hides them too.
_ALSO = {"deep_stack": "out-of-bounds", "wrapped_index": "host-pointer"}


def _spellings(function: str) -> set[str]:
    """With its parameters and result, and without them, its template's arguments or its scope."""
    bare = function.replace("(anonymous namespace)::", "").partition("(")[0]
    plain = bare.partition("<")[0].split(" ")[-1]
    return {function, bare, bare.removeprefix("void "), plain, plain.rpartition("::")[2]}


def _matches(pattern: str, names: set[str]) -> bool:
    return pattern in names or any(fnmatchcase(name, pattern) for name in names)


def _kernels(finding: Finding) -> set[str]:
    return {name for each in finding.events if each.kernel for name in _spellings(each.kernel)}


def _names(finding: Finding) -> Iterator[str]:
    yield from _kernels(finding)
    stacks = [(*event.stack, *event.call.frames) for event in finding.events]
    if finding.allocation and not stacks:
        stacks = [finding.allocation.stack]
    for frame in (each for stack in stacks for each in stack):
        yield from filter(None, (*_spellings(frame.function), frame.module))
        for file in (frame.file, PurePosixPath(frame.file).name) if frame.file else ():
            yield from (file, f"{file}:{frame.line}")


def read_suppressions(paths: Sequence[Path]) -> list[tuple[str, str]]:
    return [rule for path in paths for rule in _read(path)]


def _read(path: Path) -> list[tuple[str, str]]:
    """Lines of `KIND:PATTERN`, where the kind may be `*`."""
    import webencodings

    with on_os_error(f"cannot read {path}"):
        text, _ = webencodings.decode(path.read_bytes(), "utf-8")
    rules = []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line and not line.startswith("#"):
            kind, _, pattern = map(str.strip, line.partition(":"))
            if kind not in (*KINDS, "*") or not pattern:
                kinds = ", ".join(KINDS)
                raise Error(
                    f"{path}:{number}: expected KIND:PATTERN, where KIND is * or one of {kinds}"
                )
            if "\ufffd" in pattern:
                raise Error(f"{path}:{number}: the pattern is not text in UTF-8")
            rules.append((kind, pattern))
    return rules


@dataclass(frozen=True)
class Filters:
    kernels: Sequence[str]
    excluded_kernels: Sequence[str]
    suppressions: Sequence[tuple[str, str]]
    checks_libraries: bool = False

    def only_counts(self, finding: Finding) -> bool:
        return bool(finding.library) and not self.checks_libraries

    def wants_kernel(self, *names: str) -> bool:
        spellings = {each for name in names for each in _spellings(name)}
        if any(_matches(pattern, spellings) for pattern in self.excluded_kernels):
            return False
        return not self.kernels or any(_matches(pattern, spellings) for pattern in self.kernels)

    def wants(self, finding: Finding) -> bool:
        if finding.kind == "unchecked":  # a rule for every kind is about bugs
            patterns = (pattern for kind, pattern in self.suppressions if kind == finding.kind)
            return not any(_matches(pattern, {finding.message}) for pattern in patterns)
        kernels = [event.kernel for event in finding.events if event.kernel]
        if self.only_counts(finding) or (kernels and not self.wants_kernel(*kernels)):
            return False
        kinds = "*", finding.kind, _ALSO.get(finding.cause)
        patterns = (pattern for kind, pattern in self.suppressions if kind in kinds)
        return not any(_matches(pattern, set(_names(finding))) for pattern in patterns)
