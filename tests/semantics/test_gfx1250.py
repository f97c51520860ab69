"""The instructions that gfx1250 adds, against NumPy versions of the CDNA 5 manual's text."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import pumice
from tests.semantics.snippets import Snippets
from tests.semantics.test_rare_instructions import bits, small

SNIPPETS = Snippets()
WIDE = "v[0:1], v[2:3], v[4:5]"


def of(assembly, prepare=None):
    return SNIPPETS.of("gfx1250", assembly, prepare)


def lanewise(assembly, function, view="u4", prepare=None):
    """v0 becomes a function of v1, v2 and v3."""

    @of(assembly, prepare)
    def _(state):
        state.v[0] = bits(function(*state.v[1:4].copy().view(view)).astype(view)).view("u4")


def wide(assembly, function, view="u8", prepare=None):
    """Likewise v[0:1], of the next three pairs."""

    @of(assembly, prepare)
    def _(state):
        state.set_fields(0, 64, [bits(function(*state.fields(2, 64, 3).view(view)))])


def doubles(state, random):
    state.set_fields(0, 64, bits(random.integers(-99, 99, (4, 32)) / 8))


def saturated_sum(a, b):
    return (a.astype("i8") + b).clip(np.iinfo(a.dtype).min, np.iinfo(a.dtype).max)


wide(f"v_add_nc_u64 {WIDE}", lambda a, b, c: a + b)
wide(f"v_sub_nc_u64 {WIDE}", lambda a, b, c: a - b)
wide(f"v_add_nc_u64 {WIDE} clamp", lambda a, b, c: np.where(a + b < a, ~(a ^ a), a + b))
wide(f"v_sub_nc_u64 {WIDE} clamp", lambda a, b, c: np.where(a < b, 0, a - b))
wide(f"v_mul_u64 {WIDE}", lambda a, b, c: a * b)
wide(f"v_min_i64 {WIDE}", lambda a, b, c: np.minimum(a, b), "i8")
wide(f"v_max_u64 {WIDE}", lambda a, b, c: np.maximum(a, b))
wide("v_add_nc_u64 v[0:1], 0x123456789abcdef0, v[4:5]", lambda a, b, c: b + 0x123456789ABCDEF0)
wide("v_add_f64 v[0:1], 0.1, v[4:5]", lambda a, b, c: b + 0.1, "f8", doubles)
wide(f"v_fmaak_f64 {WIDE}, 0.1", lambda a, b, c: a * b + 0.1, "f8", doubles)
for name, sign in ("i64_i32", "i"), ("u64_u32", "u"):
    wide(
        f"v_mad_nc_{name} v[0:1], v2, v4, v[6:7]",
        lambda a, b, c, half=f"{sign}4": a.astype(half).astype(a.dtype) * b.astype(half) + c,
        f"{sign}8",
    )
lanewise("v_mad_u32 v0, v1, v2, v3", lambda a, b, c: a * b + c)
for name, view in ("v_add_{}_i32", "i4"), ("v_add_{}_u32", "u4"), ("v_pk_add_{}_i16", "i2"):
    least, most = (f"{name.format(each)} v0, v1, v2, v3" for each in ("min", "max"))
    lanewise(most, lambda a, b, c: np.maximum(saturated_sum(a, b), c), view)
    lanewise(f"{least} clamp", lambda a, b, c: np.minimum(saturated_sum(a, b), c).clip(0), view)
lanewise("v_pk_max3_u16 v0, v1, v2, v3", lambda *each: np.max(each, 0), "u2")
lanewise("v_pk_min3_i16 v0, v1, v2, v3 clamp", lambda *each: np.min(each, 0).clip(0), "i2")
lanewise("v_pk_min3_num_f16 v0, v1, v2, v3", lambda *each: np.min(each, 0), "f2", small("f2"))


def bfloats(assembly, function):
    def prepare(state, random):
        state.v[1:4] = bits(random.uniform(0.01, 4, (3, 64)).astype(bfloat16)).view("u4")

    def exactly(*values):
        return function(*(each.astype("f8") for each in values))

    lanewise(assembly, exactly, bfloat16, prepare)


bfloats("v_pk_add_bf16 v0, v1, v2", lambda a, b, c: a + b)
bfloats("v_pk_mul_bf16 v0, v1, v2 clamp", lambda a, b, c: (a * b).clip(0, 1))
bfloats("v_pk_fma_bf16 v0, v1, v2, v3", lambda a, b, c: a * b + c)
bfloats("v_pk_max_num_bf16 v0, v1, v2", lambda a, b, c: np.maximum(a, b))
# An inline constant is a single, whose lower half is zero.
bfloats("v_pk_add_bf16 v0, v1, 2.0 op_sel:[0,1] op_sel_hi:[1,1]", lambda a, b, c: a + 2)
bfloats("v_pk_add_bf16 v0, v1, 2.0 op_sel_hi:[1,0]", lambda a, b, c: a)
bfloats(
    "v_fma_mixlo_bf16 v0, v1, v2, 1.0 op_sel_hi:[1,1,0]; "
    "v_fma_mixhi_bf16 v0, v1, v2, 1.0 op_sel:[1,1,1] op_sel_hi:[1,1,1]",
    lambda a, b, c: a * b + 1,
)
for name, function in {
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsq": lambda x: x**-0.5,
    "exp": np.exp2,
    "log": np.log2,
    "sin": lambda x: np.sin(2 * np.pi * x).round(12) + 0,
    "cos": lambda x: np.cos(2 * np.pi * x).round(12) + 0,
    "tanh": np.tanh,
}.items():
    both = f"v_{name}_bf16 v0.l, v1.l; v_{name}_bf16 v0.h, v1.h"
    bfloats(both, lambda a, b, c, function=function: function(a))
lanewise("v_tanh_f32 v0, v1", lambda a, b, c: np.tanh(a.astype("f8")), "f4", small("f4"))


@of(
    "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 23, 1), 1; v_mov_b32 v1, 0xff007f00; "
    "v_pk_add_bf16 v0, v1, v1"
)
def _(state):
    state.v[:2] = [[0xFF7F7F7F], [0xFF007F00]]


@of("v_pk_add_f32 v[0:1], v[2:3], s[24:25] op_sel_hi:[1,0]", small("f4"))
def _(state):
    state.v[:2] = bits(state.v[2:4].view("f4") + state.s[0].view("f4"))


@of("v_sat_pk4_i4_i8 v0.l, v1; v_sat_pk4_u4_u8 v0.h, v1")
def _(state):
    fields = state.fields(1, 8, 4).astype("u1")
    state.set_fields(0, 4, [*fields.view("i1").clip(-8, 7) & 15, *fields.clip(0, 15)])


for width, operands in (
    (4, "v[0:1], v5, v4"),
    (6, "v[0:2], v6, v[4:5]"),
    (8, "v[0:3], v[6:7], v[4:5]"),
):

    @of(f"v_perm_pk16_b{width}_u4 {operands}, v[8:9]")
    def _(state, width=width):
        table, indices = state.fields(4, width, 16), state.fields(8, 4, 16).astype(int)
        state.set_fields(0, width, np.take_along_axis(table, indices, 0))


LANE = np.arange(32)
for name, source in {
    "bcast": LANE // 8 * 8 + 3,
    "up": np.where(LANE % 8 < 3, LANE, LANE - 3),
    "down": np.where(LANE % 8 + 3 < 8, LANE + 3, LANE),
    "xor": LANE ^ 3,
}.items():
    lanewise(f"v_permlane_{name}_b32 v0, v1, 3, 8", lambda a, b, c, source=source: a[source])
lanewise("v_permlane_idx_gen_b32 v0, v1, 8", lambda a, b, c: 4 * (LANE // 8 * 8 + a % 8))


@of("v_dual_fma_f32 v0, -v1, v2, v3 :: v_dual_sub_f32 v1, v0, -v3", small("f4"))
def _(state):
    a, b, c, d = state.v[:4].view("f4")
    state.v[:2] = bits(np.array([-b * c + d, a - -d]))


@of("v_dual_cndmask_b32 v0, v1, v2, s24 :: v_dual_bitop2_b32 v4, v2, v3 bitop3:0x10")
def _(state):
    state.v[0] = np.where(state.s[0] >> state.lane & 1, state.v[2], state.v[1])
    state.v[4] = state.v[2] & ~state.v[3]


@of(
    "s_set_vgpr_msb 0x40; v_mov_b32 v0, v1; s_set_vgpr_msb 0xc0; v_mov_b32 v0, v2; "
    "s_set_vgpr_msb 0x0d; v_sub_nc_u32 v3, v0, v0; s_set_vgpr_msb 0"
)
def _(state):
    state.v[3] = state.v[1] - state.v[2]


@of("s_add_pc_i64 4; s_mov_b32 s24, 0; s_mov_b64 s[26:27], 0x123456789")
def _(state):
    state.s[2:4] = 0x23456789, 1


def scattered(state, random):
    """Each lane has 16 bytes of its own in memory, by v8, and in LDS, by v9."""
    state.v[8], state.v[9] = (16 * random.permutation(128)[:32] for _ in range(2))
    state.s[0] = 5


def dwords(addresses, count, offset=0):
    return (addresses.astype(int) + offset) // 4 + np.arange(count)[:, None]


@of(
    "v_sub_nc_u32 v10, v8, 64; v_ashrrev_i32 v10, 3, v10; "
    "global_load_b64 v[0:1], v10, s[32:33] offset:72 scale_offset; "
    "s_load_b96 s[28:30], s[32:33], s24 offset:4 scale_offset; s_wait_loadcnt 0; s_wait_kmcnt 0",
    scattered,
)
def _(state):
    state.v[10] = bits(state.v[8].view("i4") - 64 >> 3)
    state.v[:2], state.s[4:7] = state.memory[dwords(state.v[8], 2, 8)], state.memory[16:19]


for count in (1, 4):
    rest = "s[32:33] offset:32; s_wait_asynccnt 0"

    @of(f"global_load_async_to_lds_b{32 * count} v9, v8, {rest}", scattered)
    def _(state, count=count):
        state.lds[dwords(state.v[9], count, 32)] = state.memory[dwords(state.v[8], count, 32)]

    @of(f"global_store_async_from_lds_b{32 * count} v8, v9, {rest}", scattered)
    def _(state, count=count):
        state.memory[dwords(state.v[8], count, 32)] = state.lds[dwords(state.v[9], count, 32)]


def half_masked(state, random):
    scattered(state, random)
    state.v[8:10, ::2] = 0x7FFFFFFF


@of("global_load_async_to_lds_b32 v9, v8, s[32:33]; s_wait_asynccnt 0", half_masked)
def _(state):
    state.lds[state.v[9, 1::2] // 4] = state.memory[state.v[8, 1::2] // 4]


def barriers(state, random):
    state.v[0], state.v[1], state.v[8] = 1, 0, 8 * state.lane
    state.lds[:64] = np.stack([3 << 29 | state.lane % 2, state.lane], 1).ravel()


@of("ds_atomic_barrier_arrive_rtn_b64 v[2:3], v8, v[0:1]; s_wait_dscnt 0", barriers)
def _(state):
    state.v[2:4] = state.lds[:64].reshape(32, 2).T
    state.lds[:64:2] = np.where(state.lane % 2, 3 << 29, 2 << 29 | state.lane)


@of(
    "s_lshr_b32 s38, 108, 7; s_or_b32 s37, s33, 108 << 25; s_mov_b32 s36, s32; s_mov_b32 s39, 0; "
    "v_mbcnt_lo_u32_b32 v8, -1, 0; v_lshlrev_b32 v8, 4, v8; "
    "buffer_load_b128 v[0:3], v8, s[36:39], null offen; s_wait_loadcnt 0"
)
def _(state):
    """The load that runs over the end also loses the last dword that fits, as rocjitsu reports."""
    state.v[8] = 16 * state.lane
    state.v[:4] = np.where(np.arange(128) < 26, state.memory[:128], 0).reshape(32, 4).T


def add_tensor_copy(expect, *, loads=True, group0=1, **fields):
    """Of dwords, at the start of memory and of LDS. The fields' bits count from group 1."""
    places = {"pads": 20, "repeats": 19, "interval": 22, "amount": 25, "rest": 256}
    places |= {"limit0": 48, "limit1": 80, "tile0": 112, "tile1": 128, "tile2": 144}
    places |= {"stride0": 160, "stride1": 208}
    descriptor = 2 << 16 | sum(value << places[name] for name, value in fields.items())

    def prepare(state, random):
        state.memory[1008:] = np.frombuffer(descriptor.to_bytes(64, "little"), "u4")

    name = "tensor_load_to_lds" if loads else "tensor_store_from_lds"
    of(
        f"s_mov_b32 s36, {group0}; s_mov_b32 s37, 0; s_mov_b32 s38, s32; "
        "s_or_b32 s39, s33, 0x80000000; s_load_b512 s[40:55], s[32:33], 4032; s_wait_kmcnt 0; "
        f"{name} s[36:39], s[40:47], s[48:51], s[52:55]; s_wait_tensorcnt 0 // {fields}",
        prepare,
    )(expect)


def load_padded(state):
    tile = np.zeros((6, 8), "u4")
    tile[:4, :5] = state.memory[:80].reshape(4, 20)[:, :5]
    state.lds[:57].reshape(3, 19)[:, :16] = tile.reshape(3, 16)


def store_clipped(state):
    state.memory[:80].reshape(4, 20)[:, :5] = state.lds[:32].reshape(4, 8)[:, :5]


def load_box(state):
    state.lds[:96] = state.memory[:300].reshape(2, 150)[:, :120].reshape(2, 6, 20)[..., :8].ravel()


def gather(state):
    state.lds[:24] = state.memory[:200].reshape(10, 20)[[7, 2, 9], :8].ravel()


def repeat(state):
    state.lds[:60].reshape(3, 20)[:, :16] = (
        state.memory[:120].reshape(3, 2, 20)[..., :8].reshape(3, 16)
    )


EDGE = {"limit0": 5, "limit1": 4, "tile0": 8, "tile1": 6, "stride0": 20}
INSIDE = {"limit0": 20, "limit1": 10, "tile0": 8, "stride0": 20}
add_tensor_copy(load_padded, pads=1, interval=3, amount=2, **EDGE)
add_tensor_copy(store_clipped, loads=False, **EDGE)
add_tensor_copy(lambda state: None, group0=0, **EDGE)
add_tensor_copy(load_box, tile1=6, tile2=2, stride1=150, rest=2, **INSIDE)
add_tensor_copy(gather, group0=1 << 31 | 1, tile1=3, rest=7 | 2 << 16 | 9 << 32, **INSIDE)
add_tensor_copy(repeat, repeats=1, tile1=2, rest=20 << 32 | 40 << 64 | 2 << 112, **INSIDE)


@pytest.mark.parametrize("snippet", SNIPPETS.parameters())
def test_an_instruction_matches_numpy(snippet):
    SNIPPETS.check(snippet)


UNKNOWN = Snippets()
for assembly in (
    "v_cvt_scale_pk8_f32_fp8 v[0:7], v[8:9], v10 scale_sel:12",  # reserved
    "s_get_barrier_state s24, -1",
    "s_mov_b32 s1, src_flat_scratch_base_hi; "  # lane 0's scratch
    "v_mov_b32 v0, 0; v_mov_b32 v1, s1; flat_load_b32 v2, v[0:1]",
):
    UNKNOWN.add("gfx1250", assembly, None)


@pytest.mark.parametrize("snippet", UNKNOWN.parameters())
def test_what_has_no_established_meaning_stops_the_kernel(snippet):
    with pytest.raises(pumice.Error, match="an instruction that is illegal, or that Pumice lacks"):
        UNKNOWN.run(snippet)
