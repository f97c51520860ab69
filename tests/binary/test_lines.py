import pytest

from pumice.binary.lines import Origin, origin_of


@pytest.mark.parametrize(
    ("file", "origin"),
    [
        ("/home/ada/solver/include/kernels.h", Origin.USER),
        ("/usr/src/app/main.hip", Origin.USER),
        ("/usr/include/rocprim/block/block_scan.hpp", Origin.LIBRARY),
        ("/opt/rocm-6.4.1/include/thrust/pair.h", Origin.LIBRARY),
        ("/venv/lib/python3.12/site-packages/torch/include/c10/util/Half.h", Origin.LIBRARY),
        ("/opt/rocm/include/hip/amd_detail/amd_hip_atomic.h", Origin.TOOLCHAIN),
        ("/usr/lib/llvm-17/lib/clang/17/include/__clang_hip_math.h", Origin.TOOLCHAIN),
        ("/venv/lib/python3.12/site-packages/triton/language/standard.py", Origin.TOOLCHAIN),
        (None, Origin.UNKNOWN),
    ],
)
def test_a_file_is_the_users_unless_it_is_installed(file, origin):
    assert origin_of(file) is origin
