"""`pumice inspect` against LLVM's tools, on Debian's rocFFT, rocBLAS and rocSPARSE.

    sudo scripts/rocm install librocblas0 librocsparse0
    python -m tests.long.inspecting [TARGET...]

Every target's code objects are counted and measured. For the targets named, every kernel's
metadata and name are compared, and the instructions of one code object in twenty.
"""

import sys
import tempfile
from pathlib import Path

from tests import rocm
from tests.inspection import llvm

LIBRARIES = rocm.ROOT / "usr/lib/x86_64-linux-gnu"
FILES = [LIBRARIES / f"lib{name}.so.0" for name in ("rocfft", "rocblas", "rocsparse")]


def check(title, count, wrong):
    print(f"{title}: {count} compared, {len(wrong)} differ", *wrong[:3], sep="\n  ", flush=True)
    return not wrong


def compare_kernels(title, target, objects):
    ours, theirs = llvm.our_kernels(target), llvm.kernels(*objects)
    yield check(f"{title}, kernels", theirs.total(), [*(ours - theirs), *(theirs - ours)])
    yield target["kernel_count"] == theirs.total()
    yield check(f"{title}, names", ours.total(), llvm.misnamed(target))
    lacking = {name for each in target["kernels"] for name in each["lacking"]}
    print(f"{title}: Pumice lacks {', '.join(sorted(lacking)) or 'nothing'}")


def compare(targets, directory):
    for path in FILES:
        entries, summary = llvm.bundle_entries(path), llvm.inspect(path, None)
        theirs = {
            name: (len(each), sum(size for _, size in each)) for name, each in entries.items()
        }
        ours = {name: (each["code_objects"], each["size"]) for name, each in summary.items()}
        yield check(f"{path.name}, targets", len(theirs), sorted(ours.items() ^ theirs.items()))
        for name in targets:
            objects = [
                llvm.extract(path, *each, directory / str(n))
                for n, each in enumerate(entries[name])
            ]
            title = f"{path.name} for {name}"
            if summary[name]["kernel_count"]:
                yield from compare_kernels(title, llvm.inspect(path, target=name)[name], objects)
            counts, wrong = zip(*map(llvm.misprinted, objects[::20]), strict=True)
            yield check(
                f"{title}, instructions", sum(counts), [pair for each in wrong for pair in each]
            )
    tensile = next(LIBRARIES.glob("rocblas/*/library/TensileLibrary_gfx803.co"))
    yield from compare_kernels(tensile.name, llvm.inspect(tensile)["gfx803"], [tensile])
    yield check(f"{tensile.name}, instructions", *llvm.misprinted(tensile))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not all([*compare(sys.argv[1:] or rocm.TARGETS, Path(scratch))]))
