"""`pumice info`: what Pumice can be, and what it found on this machine."""

import os
from pathlib import Path

import click

from pumice import __version__
from pumice.driver.limits import usable_cpus
from pumice.isa.targets import DEFAULT_TARGET, TARGETS
from pumice.native import processor

_LIBRARIES = {"HSA runtime": "libhsa-runtime64", "HIP": "libamdhip64", "OpenCL": "libamdocl64"}
_LIBRARY_DIRECTORIES = ("/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib", "/usr/local/lib")
_VECTORS = {"avx512f": "512-bit (AVX-512)", "avx2": "256-bit (AVX2)"}


@click.command()
def info() -> None:
    """List the GPUs, the host's vector width, the ROCm that is installed, and the cache."""
    click.echo(f"Pumice {__version__}")
    sections = {"GPUs": _targets(), "Host": _host(), "ROCm": _rocm(), "Cache": _cache()}
    for title, rows in sections.items():
        click.echo(f"\n{title}")
        for name, value in rows.items():
            click.echo(f"  {name:<14}{value}")


def _targets() -> dict[str, str]:
    return {
        name: f"{target.card}, {' and '.join(f'wave{size}' for size in target.wave_sizes)}"
        + " (default)" * (name == DEFAULT_TARGET)
        for name, target in TARGETS.items()
    }


def _host() -> dict[str, str]:
    flags = processor().get("flags", "").split()
    widths = (name for flag, name in _VECTORS.items() if flag in flags)
    return {
        "processor": processor().get("model name", "unknown"),
        "vector width": next(widths, "128-bit (SSE)"),
        "threads": str(usable_cpus()),
    }


def _rocm() -> dict[str, str]:
    import shutil

    prefixes = [*filter(None, map(os.environ.get, ("ROCM_PATH", "CONDA_PREFIX"))), "/opt/rocm"]
    directories = [
        *filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")),
        *(f"{prefix}/lib" for prefix in prefixes),
        *_LIBRARY_DIRECTORIES,
    ]
    rows = {}
    for name, stem in _LIBRARIES.items():
        found = (path.resolve() for each in directories for path in Path(each).glob(f"{stem}.so*"))
        rows[name] = str(next(found, "not found"))
    path = os.pathsep.join([os.environ.get("PATH", ""), *(f"{prefix}/bin" for prefix in prefixes)])
    return rows | {"hipcc": shutil.which("hipcc", path=path) or "not found"}


def _cache() -> dict[str, str]:
    from pumice.cache import cache_directory, entries

    sizes = [entry.size for entry in entries(cache_directory())]
    size = f"{sum(sizes) / 1e6:.1f} MB in {len(sizes)} entries"
    return {"directory": str(cache_directory()), "size": size}
