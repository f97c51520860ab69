"""Machines as trees of files, laid out as Linux and the packages lay them out."""

import os
import shutil
import struct

from pumice.doctor.host import Host
from pumice.doctor.machine import Machine, findings

KERNEL = "6.8.0-40-generic"
NODES = "sys/devices/virtual/kfd/kfd/topology/nodes"
LIBRARIES = "usr/lib/x86_64-linux-gnu"
ROOT_PORT, UPSTREAM_PORT, DOWNSTREAM_PORT = 4, 5, 6


def library(soname, needed=(), runpath="", rpath="", contents=b"", section=".rodata"):
    """An ELF file with a dynamic section and no code."""
    entries = [(14, soname), *((1, each) for each in needed), (29, runpath), (15, rpath)]
    strings, dynamic = f"\0{section}\0".encode(), b""
    for tag, text in entries:
        if text:
            dynamic += struct.pack("<qQ", tag, len(strings))
            strings += text.encode() + b"\0"
    data, headers = b"", bytes(64)
    for name, kind, body in ((0, 3, strings), (0, 6, dynamic), (1, 1, contents)):
        headers += struct.pack(
            "<IIQQQQIIQQ", name, kind, 0, 0, 64 + len(data), len(body), 1, 0, 1, 0
        )
        data += body
    fields = 3, 62, 1, 0, 0, 64 + len(data), 0, 64, 56, 0, 64, 4, 1
    return b"\x7fELF\2\1\1" + bytes(9) + struct.pack("<HHIQQQIHHHHHH", *fields) + data + headers


def port(kind, capabilities, control=0):
    """A bridge's configuration space, with power management before its Express capability."""
    config = bytearray(256)
    config[0x34], config[0x50:0x52], config[0x58:0x5B] = 0x50, (1, 0x58), (0x10, 0, kind << 4 | 2)
    config[0x58 + 0x24 : 0x58 + 0x2A] = struct.pack("<IH", capabilities, control)
    return bytes(config)


class Tree:
    """It starts as a healthy workstation with one gfx1030 and ROCm 6.2.4."""

    def __init__(self, root):
        self.root = root
        self.environment = {"PATH": "/opt/rocm/bin:/usr/bin"}
        self.write("proc/sys/kernel/osrelease", KERNEL)
        self.write("proc/cmdline", "root=/dev/sda1 quiet")
        self.write("sys/module/amdgpu/initstate", "live")
        self.write("lib/firmware/amdgpu/sienna_cichlid_sos.bin")
        self.write(f"{NODES}/0/properties", "cpu_cores_count 8\nsimd_count 0")
        self.write("dev/kfd", mode=0o666)
        self.write("dev/kmsg", "6,900,3400000,-;kfd kfd: amdgpu: added device 1002:73bf")
        self.card = self.add_card(3, 0x73BF)
        self.add_node(1, 3, 0x73BF, 100300)
        self.install("6.2.4", llvm=18)
        self.link("opt/rocm", "opt/rocm-6.2.4")
        self.environment["LD_LIBRARY_PATH"] = "/opt/rocm/lib"
        self.write("etc/OpenCL/vendors/amdocl64_60204.icd", "libamdocl64.so")
        self.write("usr/lib/gcc/x86_64-linux-gnu/13/crtbegin.o")
        self.write("usr/include/c++/13/cmath")

    def write(self, path, contents="", mode=0o644):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(contents if isinstance(contents, bytes) else f"{contents}\n".encode())
        file.chmod(mode)

    def link(self, path, target):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)
        file.symlink_to(os.path.relpath(self.root / target, file.parent))

    def remove(self, *paths):
        for file in (self.root / path for path in paths):
            shutil.rmtree(file) if file.is_dir() and not file.is_symlink() else file.unlink()

    def add_card(self, bus, device, driver="amdgpu", vendor=0x1002):
        """Behind a root port and the switch that is on the card."""
        path = "sys/devices/pci0000:00"
        for address, kind, able in (
            (f"00:{bus:02x}.1", ROOT_PORT, 0x180),
            (f"{bus - 2:02x}:00.0", UPSTREAM_PORT, 0x40),
            (f"{bus - 1:02x}:00.0", DOWNSTREAM_PORT, 0x40),
        ):
            path += f"/0000:{address}"
            self.write(f"{path}/config", port(kind, able))
        path += f"/0000:{bus:02x}:00.0"
        self.link(f"sys/bus/pci/devices/0000:{bus:02x}:00.0", path)
        for name, value in {"vendor": vendor, "device": device, "class": 0x030000}.items():
            self.write(f"{path}/{name}", f"{value:#06x}")
        self.set_bar(path, 16 << 30)
        self.write(f"{path}/mem_info_vram_total", 16368 << 20)
        if driver:
            self.link(f"{path}/driver", f"sys/bus/pci/drivers/{driver}")
        return path

    def set_bar(self, card, size, start=0xF800000000):
        self.write(
            f"{card}/resource", f"{start:#018x} {max(0, start + size - 1):#018x} {0x14220C:#018x}"
        )
        self.write(f"{card}/mem_info_vis_vram_total", min(size, 16368 << 20))

    def add_node(self, node, bus, device, version, link_flags=1):
        properties = {
            "simd_count": 120,
            "gfx_target_version": version,
            "device_id": device,
            "location_id": bus << 8,
            "domain": 0,
            "drm_render_minor": 127 + node,
            "unique_id": 0xABC0 + node << 48,
            "capability": (version == 90010) << 26,
        }
        self.write(
            f"{NODES}/{node}/properties", "\n".join(f"{k} {v}" for k, v in properties.items())
        )
        self.write(f"{NODES}/{node}/io_links/0/properties", f"type 2\nflags {link_flags}")
        self.write(f"dev/dri/renderD{127 + node}", mode=0o666)

    def install(self, release, llvm):
        prefix, tag = f"opt/rocm-{release}", "0".join(release.split("."))
        header = f'# 1 "/lib/llvm/lib/clang/{llvm}/include/__clang_hip_math.h"'.encode()
        for soname, needed, contents in (
            ("libhsa-runtime64.so.1", [], b"/dev/kfd"),
            ("libamd_comgr.so.2", [], f"AMD clang version {llvm}.0.0git".encode()),
            ("libamdhip64.so.6", ["libhsa-runtime64.so.1"], b"libamd_comgr.so.2\0"),
            ("libhiprtc-builtins.so.6", [], header),
            ("librocblas.so.4", ["libamdhip64.so.6"], b""),
            ("libamdocl64.so", ["libhsa-runtime64.so.1"], b""),
        ):
            self.write(
                f"{prefix}/lib/{soname}.2.{tag}",
                library(soname, needed, "$ORIGIN", contents=contents),
            )
            self.link(f"{prefix}/lib/{soname}", f"{prefix}/lib/{soname}.2.{tag}")
        for target in ("gfx1030", "gfx90a"):
            self.write(f"{prefix}/lib/rocblas/library/TensileLibrary_lazy_{target}.dat")
        self.write(f"{prefix}/bin/hipcc", mode=0o755)
        self.write(f"{prefix}/amdgcn/bitcode/ocml.bc")

    def unload_driver(self):
        self.remove("sys/module/amdgpu", "sys/devices/virtual", "dev", f"{self.card}/driver")

    def install_torch(self, version, cuda=None, hip=None):
        self.environment["PATH"] += ":/venv/bin"
        self.write("venv/bin/python3", mode=0o755)
        self.write("venv/pyvenv.cfg")
        text = f"__version__ = {version!r}\ncuda: Optional[str] = {cuda!r}\nhip = {hip!r}"
        self.write("venv/lib/python3.12/site-packages/torch/version.py", text)
        return "venv/lib/python3.12/site-packages/torch/lib"

    @property
    def machine(self):
        return Machine(Host(self.root, self.environment))

    def diagnose(self):
        """Each cause, best first, with its evidence."""
        return {
            each.cause.id: " | ".join(each.evidence) for each in findings(self.machine.examine())
        }
