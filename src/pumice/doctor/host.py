"""A read-only view of a machine, and a note of what was seen there."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pumice.doctor.causes import Certainty, Finding, causes

_LONGEST_FILE = 16 << 20
_CONTAINER_FILES = {
    "/.dockerenv": "Docker",
    "/run/.containerenv": "Podman",
    "/.singularity.d": "Apptainer",
}
_CONTAINER_VARIABLES = {
    "APPTAINER_CONTAINER": "Apptainer",
    "SINGULARITY_CONTAINER": "Singularity",
    "KUBERNETES_SERVICE_HOST": "Kubernetes",
}
# What is seen on the machine outweighs what is read from a log.
_WEIGHTS = {Certainty.POSSIBLE: 49, Certainty.LIKELY: 79, Certainty.CERTAIN: 99}


class Note(NamedTuple):
    text: str
    cause: str = ""  # of which it is evidence
    certainty: Certainty = Certainty.CERTAIN

    def finding(self) -> Finding:
        return Finding(causes()[self.cause], _WEIGHTS[self.certainty], (self.text,))


@dataclass(frozen=True)
class Host:
    """Paths are the machine's own, and what cannot be read counts as empty."""

    root: Path = Path("/")
    environment: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))

    def file(self, path: str) -> Path:
        return self.root / str(Path(path).absolute()).lstrip("/")

    def _own(self, file: Path) -> str:
        return str("/" / file.relative_to(self.root) if file.is_relative_to(self.root) else file)

    def exists(self, path: str) -> bool:
        return os.path.exists(self.file(path))  # noqa: PTH110, as Path.exists can raise

    def read_bytes(self, path: str) -> bytes:
        with suppress(OSError), self.file(path).open("rb") as file:
            return file.read(_LONGEST_FILE)
        return b""

    def read(self, path: str) -> str:
        return self.read_bytes(path).decode(errors="replace").strip()

    def number(self, path: str) -> int | None:
        with suppress(ValueError):
            return int(self.read(path), 0)
        return None

    def glob(self, directory: str, pattern: str) -> list[str]:
        with suppress(OSError):
            return sorted(map(self._own, self.file(directory).glob(pattern)))
        return []

    def resolve(self, path: str) -> str:
        return self._own(Path(os.path.realpath(self.file(path))))

    def directories(self, variable: str) -> list[str]:
        """Those in a list such as PATH."""
        return [each for each in self.environment.get(variable, "").split(":") if each]

    def which(self, command: str, *more: str) -> str | None:
        places = [f"{each}/{command}" for each in (*self.directories("PATH"), *more)]
        for path in [command] if "/" in command else places:
            if os.access(self.file(path), os.X_OK) and not self.file(path).is_dir():
                return path
        return None

    @cached_property
    def container(self) -> str:
        """The kind of container that this is, if it is one."""
        kinds = [kind for path, kind in _CONTAINER_FILES.items() if self.exists(path)]
        kinds += [kind for name, kind in _CONTAINER_VARIABLES.items() if name in self.environment]
        kinds += [self.environment.get("container", ""), self.read("/run/systemd/container")]
        cgroups = self.read("/proc/1/cgroup")
        kinds += [each for each in ("docker", "kubepods") if f"/{each}" in cgroups]
        return next((kind for kind in kinds if kind not in ("", "wsl")), "")

    @cached_property
    def kernel_release(self) -> str:
        return self.read("/proc/sys/kernel/osrelease")

    @cached_property
    def is_wsl(self) -> bool:
        return self.exists("/dev/dxg") or "microsoft" in self.kernel_release.lower()

    @cached_property
    def kernel_options(self) -> list[str]:
        return self.read("/proc/cmdline").split()

    @property
    def rocm_prefixes(self) -> list[str]:
        named = (self.environment.get(name) for name in ("ROCM_PATH", "CONDA_PREFIX"))
        return [*filter(None, named), "/opt/rocm", *reversed(self.glob("/opt", "rocm-*"))]
