"""/dev/kfd and the render nodes: whether they are there, and whether this user may open them."""

import os
import stat
from collections.abc import Iterator

from pumice.doctor.causes import Certainty
from pumice.doctor.host import Host, Note
from pumice.doctor.kernel import is_loaded
from pumice.doctor.topology import Gpu, has_hidden_nodes

_KFD = "/dev/kfd"
_MISSING = "container-missing-devices"


def may_open(host: Host, path: str) -> bool:
    """Linux applies ACLs and the device cgroup to this too, and the driver does not hear of it."""
    return os.access(host.file(path), os.R_OK | os.W_OK, effective_ids=True)


def check_container(host: Host) -> Iterator[Note]:
    yield Note(f"this is a container ({host.container})" if host.container else "none was noticed")


def check_devices(host: Host, gpus: list[Gpu], has_cards: bool) -> Iterator[Note]:
    is_expected = (bool(gpus) or (has_cards and is_loaded(host))) and not host.is_wsl
    if not host.exists(_KFD):
        if is_expected and host.container:
            yield Note(f"the host runs amdgpu, but the container has no {_KFD}", _MISSING)
        elif is_expected and gpus:
            yield Note(f"KFD has a GPU, but this /dev has no {_KFD}", _MISSING, Certainty.LIKELY)
        elif is_expected:
            text = f"amdgpu has made no {_KFD}: was the kernel built without CONFIG_HSA_AMD?"
            yield Note(text, "amdgpu-not-loaded", Certainty.POSSIBLE)
        else:
            cannot_tell = host.container and not has_cards and not host.is_wsl
            yield Note(f"there is no {_KFD}", _MISSING if cannot_tell else "", Certainty.POSSIBLE)
        return
    yield _check_node(host, _KFD)
    nodes = [gpu.render_node for gpu in gpus]
    usable = [node for node in nodes if may_open(host, node)]
    for node in nodes:
        note = _check_node(host, node)
        yield Note(note.text) if usable else note  # a job may be given only some GPUs
    if not gpus and has_hidden_nodes(host):
        text = "a device cgroup hides every GPU: none was given to this container or batch job"
        yield Note(text, _MISSING)


def _check_node(host: Host, path: str) -> Note:
    try:
        status = host.file(path).stat()
    except OSError:
        certainty = Certainty.CERTAIN if host.container else Certainty.LIKELY
        return Note(f"there is no {path}", _MISSING, certainty)
    if may_open(host, path):
        return Note(f"this user may open {path}")
    user, groups = os.geteuid(), {os.getegid(), *os.getgroups()}
    shift = 6 if user == status.st_uid else 3 if status.st_gid in groups else 0
    if status.st_mode >> shift & 6 == 6:
        text = f"{path} is {stat.filemode(status.st_mode)}, yet a cgroup or a policy forbids it"
        return Note(text, _MISSING if host.container else "kfd-permission")
    group, *_, members = _entry(host, "/etc/group", status.st_gid) or [str(status.st_gid), ""]
    name, *_ = _entry(host, "/etc/passwd", user) or [f"user {user}"]
    if shift:
        why = "which does not let its group write"
    elif name in members.split(","):
        why = f"which {name} has joined since logging in"
    else:
        why = f"which {name} is not in"
    text = f"{path} is {stat.filemode(status.st_mode)} for group {group}, {why}"
    return Note(text, "kfd-permission")


def _entry(host: Host, database: str, number: int) -> list[str] | None:
    entries = (line.split(":") for line in host.read(database).splitlines())
    return next((entry for entry in entries if entry[2:3] == [str(number)]), None)
