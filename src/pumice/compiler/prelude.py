"""The headers that a source gets: Pumice's own, empty standard ones, and the user's."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from pumice.errors import Error

INCLUDE = Path(__file__).with_name("include")
# All that Pumice has of these is there already, so each is empty.
_STANDARD = (
    "hip/hip_runtime.h hip/hip_fp16.h hip/hip_vector_types.h hip/math_functions.h "
    "assert.h float.h limits.h math.h stddef.h stdint.h stdio.h stdlib.h string.h "
    "cassert cfloat climits cmath cstddef cstdint cstdio cstdlib cstring"
)
_TYPES = "char uchar short ushort int uint long ulong half float double"


def write_headers(directory: Path, headers: Mapping[str, str]) -> None:
    for name, text in headers.items():
        if not name or Path(name).is_absolute() or ".." in Path(name).parts:
            raise Error(f"a header's name must be a relative path without '..', unlike {name!r}")
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8")


def standard_headers() -> dict[str, str]:
    return dict.fromkeys(_STANDARD.split(), "")


def opencl_casts(has_libraries: bool) -> Iterator[str]:
    """as_T and convert_T are macros, and the preprocessor cannot define macros in a loop."""
    for scalar in _TYPES.split():
        for width in ("", "2", "3", "4", "8", "16"):
            name = scalar + width
            yield f"-Das_{name}(x)=__builtin_astype((x), {name})"
            if not has_libraries:
                cast = f"__builtin_convertvector((x), {name})" if width else f"(({name})(x))"
                yield f"-Dconvert_{name}(x)={cast}"
