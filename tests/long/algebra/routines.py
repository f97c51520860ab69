"""The routines of rocBLAS and rocSOLVER, as their headers declare them, and the check for each."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

HEADERS = {
    "rocblas": Path("/usr/include/rocblas/internal/rocblas-functions.h"),
    "rocsolver": Path("/usr/include/rocsolver/rocsolver-functions.h"),
}
BFLOAT16 = np.uint16  # NumPy has none, so arrays hold its bits
# The widest comes first.
NUMBERS = {
    "rocblas_double_complex": np.complex128,
    "rocblas_float_complex": np.complex64,
    "double": np.float64,
    "float": np.float32,
    "rocblas_half": np.float16,
    "rocblas_bfloat16": BFLOAT16,
}
PREFIXES = ["s", "d", "c", "z", "h", "bf", "cs", "zd", "sc", "dz", "is", "id", "ic", "iz", ""]
VARIANT = r"((_strided|_interleaved)?_batched)?(?P<ex>_ex)?(_64)?$"
# BLAS and LAPACK have nothing like these.
LEFT_OUT = r"[sd]csrrf_\w+|(axpy|dotc?|geam|nrm2|rot|scal|syrk|trsm)_ex"
CHECKS = {}


def checks(library, families):
    """Registers a function that poses a problem to these routines, named without their prefix."""

    def register(function):
        CHECKS.update({(library, family): function for family in families.split()})
        return function

    return register


class Parameter(NamedTuple):
    type: str
    name: str
    depth: int  # 1 for a pointer, 2 for an array of pointers

    @classmethod
    def parse(cls, text):
        *_, kind, name = (word for word in re.findall(r"\w+", text) if word != "const")
        return cls(kind, name, text.count("*") + text.count("["))


class Routine(NamedTuple):
    library: str
    name: str
    parameters: list[Parameter]

    @property
    def plain_name(self):
        """That of the variant with no batch and with 32-bit integers."""
        return re.sub(VARIANT, r"\g<ex>", self.name, count=1)

    @property
    def family(self):
        """None if it has no check."""
        names = (self.plain_name.removeprefix(prefix) for prefix in PREFIXES)
        return next((name for name in names if (self.library, name) in CHECKS), None)

    @property
    def dtype(self):
        types = {each.type for each in self.parameters}
        return next((dtype for name, dtype in NUMBERS.items() if name in types), None)


def declared():
    for library, header in HEADERS.items():
        text = re.sub(r"/\*.*?\*/|//[^\n]*", "", header.read_text(), flags=re.DOTALL)
        for name, rest in re.findall(
            rf"{library}_(\w+)\(\s*rocblas_handle +handle,([^)]*)\)", text
        ):
            if "..." in rest:
                continue
            routine = Routine(library, name, [Parameter.parse(each) for each in rest.split(",")])
            computes = routine.dtype or routine.plain_name.endswith("_ex")
            if computes and not re.fullmatch(LEFT_OUT, routine.plain_name):
                yield routine
