"""Which programs have used the driver, to explain a run in which no kernel could start."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from pumice.errors import Error
from pumice.isa.targets import TARGETS, Target

_MOST_PROGRAMS = 32


class Hints:
    def __init__(self) -> None:
        # Held open, since a program may be deleted, or lie in another mount namespace.
        self._programs: dict[Path, BinaryIO] = {}
        self._maps = self._root = ""

    def note(self, pid: int) -> None:
        with suppress(OSError):
            link = Path(f"/proc/{pid}/exe")
            root = str(link.with_name("root").readlink()).rstrip("/")
            path = _seen_from_here(str(link.readlink()), root)
            if path not in self._programs and len(self._programs) < _MOST_PROGRAMS:
                self._programs[path] = link.open("rb")
                self._maps = os.fsdecode(Path(f"/proc/{pid}/maps").read_bytes())
                self._root = root

    def forget(self) -> None:
        while self._programs:
            self._programs.popitem()[1].close()

    def find(self, gpus: Sequence[Target], has_failed: bool) -> list[str]:
        """Libraries take longer to search, so that is done only after a failure."""
        hints = [_hint(path, file, gpus) for path, file in list(self._programs.items())]
        if has_failed and not any(hints):
            hints = list(self._library_hints(gpus))
        return [hint for hint in hints if hint]

    def _library_hints(self, gpus: Sequence[Target]) -> Iterator[str | None]:
        code = (line for line in self._maps.splitlines() if " r-xp " in line)
        paths = {line[line.index("/") :] for line in code if "/" in line}
        for path in sorted(_seen_from_here(each, self._root) for each in paths):
            with suppress(OSError), path.open("rb") as file:
                yield _hint(path, file, gpus)


def _seen_from_here(path: str, root: str) -> Path:
    """What is mounted into a chroot is there only for its own processes."""
    return Path(path if os.path.lexists(path) else path.removeprefix(root))


def _hint(path: Path, file: BinaryIO, gpus: Sequence[Target]) -> str | None:
    from pumice.binary.bundle import bundles_in, mapped
    from pumice.binary.elf import Elf
    from pumice.binary.kpack.reference import NoArchiveError, split_targets

    try:
        elf = Elf(mapped(file))
        built = sorted(split_targets(elf, path) | {entry.target_id for entry in bundles_in(elf)})
    except NoArchiveError as error:
        return f"hint: no kernel ran. {path.name}: {error}"
    except (Error, OSError, ValueError):
        return None
    if not built or any(gpu.runs(target_id) for gpu in gpus for target_id in built):
        return None
    advice = f"build it with --offload-arch={gpus[0].name}"
    if usable := [target for target in built if target.partition(":")[0] in TARGETS]:
        advice = f"run it with --gpu {usable[0]}"
    return (
        f"hint: no kernel ran. {path.name} has code for {', '.join(built)}, "
        f"but the GPU is {', '.join(dict.fromkeys(gpu.full_name for gpu in gpus))}; {advice}"
    )
