"""The amdgpu module, its firmware, and what the kernel has logged about them."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from pumice.doctor.causes import Certainty
from pumice.doctor.host import Host, Note
from pumice.doctor.log import diagnose_text
from pumice.doctor.pci import Card
from pumice.doctor.topology import Gpu

_MODULE = "/sys/module/amdgpu"
_MODPROBE = ("/etc/modprobe.d", "/run/modprobe.d", "/usr/lib/modprobe.d", "/lib/modprobe.d")
_BLOCKING_LINE = re.compile(
    r"^[ \t]*(blacklist\s+amdgpu|install\s+amdgpu\s+\S*(?:false|true)"
    r"|options\s+amdgpu.*modeset=0)\b",
    re.MULTILINE,
)
_BLOCKING_OPTION = re.compile(r"nomodeset|amdgpu\.modeset=0|\S*blacklist=(\S*,)?amdgpu(,\S*)?")
_SECURE_BOOT = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
_FIRMWARE = ("/lib/firmware", "/usr/lib/firmware", "/lib/firmware/updates")
# The scheduler's firmware in linux-firmware 20251125, which was withdrawn for these chips.
_FAULTY_MES = {"gfx1150": 0x83, "gfx1151": 0x83}
_MOST_RECORDS = 200_000
# These keep a GPU from starting. Anything else in the kernel's log is some earlier program's.
_AT_BOOT = {"firmware-missing", "no-pcie-atomics", "gpu-unsupported-by-kfd", "amdgpu-not-loaded"}


def is_loaded(host: Host) -> bool:
    """A module that is built into the kernel has no initstate."""
    state = f"{_MODULE}/initstate"
    return host.read(state) == "live" if host.exists(state) else host.exists(_MODULE)


def check_module(host: Host, cards: list[Card], gpus: list[Gpu]) -> Iterator[Note]:
    wanting = [card for card in cards if not card.is_too_old]
    if is_loaded(host) or gpus:
        version = host.read(f"{_MODULE}/version") or "the kernel's own"
        release = host.kernel_release or "of some version"
        yield Note(f"amdgpu ({version}) is loaded, in Linux {release}")
        yield from _check_binding(host, wanting, gpus)
    elif wanting and not host.is_wsl:
        yield Note(f"amdgpu is not loaded: {_MODULE} is missing or not live", "amdgpu-not-loaded")
        yield from (Note(text, "amdgpu-not-loaded") for text in _obstacles(host, wanting))
    else:
        yield Note("amdgpu is not loaded")
    yield from _check_dkms(host, bool(wanting) and not is_loaded(host))
    for card in cards:
        mes = host.number(f"{card.path}/fw_version/mes_fw_version")
        for gpu in filter(card.holds, gpus):
            if mes and mes == _FAULTY_MES.get(gpu.chip):
                text = f"{gpu} runs MES firmware {mes:#x}, a release that was withdrawn"
                yield Note(text, "firmware-regression", Certainty.LIKELY)
    if cards:
        yield from _check_log(host, bool(gpus))


def _obstacles(host: Host, cards: list[Card]) -> Iterator[str]:
    for option in filter(_BLOCKING_OPTION.fullmatch, host.kernel_options):
        yield f"the kernel's command line has {option}"
    files = (host.resolve(path) for each in _MODPROBE for path in host.glob(each, "*.conf"))
    for path in dict.fromkeys(files):
        for line in _BLOCKING_LINE.findall(host.read(path)):
            yield f"{path} says `{line}`"
    for card in cards:
        if card.driver not in ("", "amdgpu"):
            yield f"{card.driver} holds {card}"
    modules = f"/lib/modules/{host.kernel_release}"
    if (index := host.read(f"{modules}/modules.dep")) and "/amdgpu.ko" not in index:
        yield f"{modules} has no amdgpu.ko"
    if host.read_bytes(_SECURE_BOOT)[4:] == b"\1" and "dkms/amdgpu.ko" in index:
        yield "Secure Boot is on, and takes the module that DKMS built only if its key is enrolled"


def _check_binding(host: Host, cards: list[Card], gpus: list[Gpu]) -> Iterator[Note]:
    """The module is loaded, yet may not have taken a card."""
    unbound = [card for card in cards if not card.driver]
    has_firmware = host.container or any(host.glob(f"{each}/amdgpu", "*") for each in _FIRMWARE)
    for card in unbound:
        if has_firmware:
            text = f"amdgpu has not taken {card}; most often it lacked a firmware file"
            yield Note(text, "firmware-missing", Certainty.POSSIBLE if gpus else Certainty.LIKELY)
        else:
            text = f"amdgpu has not taken {card}, and {_FIRMWARE[0]}/amdgpu is missing or empty"
            yield Note(text, "firmware-missing")
    if not gpus and all(card.driver != "amdgpu" for card in cards):
        yield from (Note(text, "amdgpu-not-loaded") for text in _obstacles(host, cards) if cards)


def _check_dkms(host: Host, is_needed: bool) -> Iterator[Note]:
    tree, release = "/var/lib/dkms/amdgpu", host.kernel_release
    if not host.glob(tree, "*/source") and not host.glob(tree, "*/build"):
        return
    if any(f"/{release}/" in path for path in host.glob(tree, "*/*/*/module/amdgpu.ko*")):
        yield Note(f"DKMS has built amdgpu for {release}")
        return
    certainty = Certainty.LIKELY if is_needed else Certainty.POSSIBLE
    text = f"DKMS has not built amdgpu for {release}"
    for path in host.glob(tree, "*/build/make.log"):
        if error := re.search(r"^.*(error:|\*\*\*).*", host.read(path), re.MULTILINE):
            text += f"; {path} says: {error[0].strip()[:200]}"
            certainty = Certainty.CERTAIN if is_needed else certainty
    yield Note(text, "dkms-build-failed", certainty)


def _read_log(host: Host) -> bytes | None:
    """Each read gives one record, and takes nothing away from other readers."""
    try:
        descriptor = os.open(host.file("/dev/kmsg"), os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    records: list[bytes] = []
    with suppress(OSError):
        while len(records) < _MOST_RECORDS and (record := os.read(descriptor, 8192)):
            records.append(record)
    os.close(descriptor)
    return b"".join(records)


def _check_log(host: Host, has_gpus: bool) -> Iterator[Note]:
    if (log := _read_log(host)) is None:
        yield Note("the kernel's log is closed to this user: `sudo dmesg | pumice doctor --log -`")
        return
    for finding in diagnose_text(log):
        if finding.certainty > Certainty.POSSIBLE:
            is_current = finding.cause.id in _AT_BOOT and not has_gpus
            certainty = finding.certainty if is_current else Certainty.POSSIBLE
            for line in finding.evidence[:2]:
                yield Note(f"the kernel logged: {line}", finding.cause.id, certainty)
