"""Instructions that compilers seldom choose, against NumPy versions of the manuals' text."""

import ml_dtypes
import numpy as np
import pytest

from tests.semantics.snippets import Snippets

SNIPPETS = Snippets()
add, of = SNIPPETS.add, SNIPPETS.of
RDNA3 = "gfx1100 gfx1200"


def bits(values):
    return values.view(f"u{values.itemsize}")


def lanewise(targets, assembly, function, view="u4", prepare=None):
    """v0 becomes a function of v1, v2 and v3."""

    def expect(state):
        state.v[0] = bits(function(*state.v[1:4].view(view)))

    add(targets, assembly, expect, prepare)


def small(dtype):
    def prepare(state, random):
        count = 4 // np.dtype(dtype).itemsize
        values = random.integers(-20, 20, (4, len(state.lane) * count)) / 4
        state.v[:4] = values.astype(dtype).view("u4")
        state.s[:4] = state.v[:4, 0]

    return prepare


def with_nans(state, random):
    small("f4")(state, random)
    state.v[1:4][random.random((3, len(state.lane))) < 0.2] = 0x7FC00000


def parts(word, dtype, wide="f4"):
    return np.ascontiguousarray(word).view(dtype).reshape(len(word), -1).astype(wide)


def halves(low, high):
    return (low.astype("u4") & 0xFFFF) | high.astype("u4") << 16


for sign in "iu":
    lanewise(
        RDNA3,
        f"v_minmax_{sign}32 v0, v1, v2, v3",
        lambda a, b, c: np.maximum(np.minimum(a, b), c),
        f"{sign}4",
    )
    lanewise(
        RDNA3,
        f"v_maxmin_{sign}32 v0, v1, v2, v3",
        lambda a, b, c: np.minimum(np.maximum(a, b), c),
        f"{sign}4",
    )
for targets, name, inner, outer in (
    ("gfx1100", "minmax", np.fmin, np.fmax),
    ("gfx1200", "maxmin_num", np.fmax, np.fmin),
    ("gfx1200 gfx950", "minimum3", np.minimum, np.minimum),
    ("gfx1200 gfx950", "maximum3", np.maximum, np.maximum),
    ("gfx1200", "minimummaximum", np.minimum, np.maximum),
    ("gfx1200", "maximumminimum", np.maximum, np.minimum),
):
    lanewise(
        targets,
        f"v_{name}_f32 v0, v1, v2, v3",
        lambda a, b, c, f=inner, g=outer: g(f(a, b), c),
        "f4",
        with_nans,
    )
lanewise("gfx950", "v_bitop3_b32 v0, v1, v2, v3 bitop3:0xCA", lambda a, b, c: a & b | ~a & c)
lanewise("gfx950", "v_bitop3_b32 v0, v1, v2, v3 bitop3:0x96", lambda a, b, c: a ^ b ^ c)
lanewise("gfx950", "v_prng_b32 v0, v1", lambda a, b, c: a << 1 ^ (a >> 31) * 197)
lanewise("gfx1100", "v_cvt_i32_i16 v0, v1.h", lambda a, b, c: a >> 16, "i4")
lanewise("gfx1100", "v_cvt_u32_u16 v0, v1.l", lambda a, b, c: a & 0xFFFF)
lanewise(
    "gfx1100", "v_mov_b16 v0.h, v1.l; v_not_b16 v0.l, v2.h", lambda a, b, c: halves(~b >> 16, a)
)
lanewise(
    "gfx1200",
    "v_xor_b16 v0.h, v1.l, v2.h; v_and_b16 v0.l, v1.h, v2.l; v_or_b16 v0.l, v0.l, v3.h",
    lambda a, b, c: halves(a >> 16 & b | c >> 16, a ^ b >> 16),
)
lanewise(
    "gfx1100",
    "v_mov_b32 v0, v3; v_fmac_f16 v0.h, v1.l, v2.h",
    lambda a, b, c: halves(
        c, bits((parts(a, "f2")[:, 0] * parts(b, "f2")[:, 1] + parts(c, "f2")[:, 1]).astype("f2"))
    ),
    prepare=small("f2"),
)
lanewise(
    "gfx1100",
    "v_cvt_pk_i16_f32 v0, v1, v2",
    lambda a, b, c: halves(a.astype("i4"), b.astype("i4")),
    "f4",
    small("f4"),
)
lanewise(
    "gfx1100",
    "v_dot4_i32_iu8 v0, v1, v2, v3 neg_lo:[1,0,0]",
    lambda a, b, c: c + (parts(a, "i1", "i4") * parts(b, "u1", "i4")).sum(1, dtype="i4"),
    "i4",
)
lanewise(
    "gfx1200 gfx950",
    "v_dot2_f32_bf16 v0, v1, v2, 1.0",
    lambda a, b, c: 1 + (parts(a, ml_dtypes.bfloat16) * parts(b, ml_dtypes.bfloat16)).sum(1),
    prepare=small(ml_dtypes.bfloat16),
)
lanewise(
    "gfx1200",
    "v_dot4_f32_fp8_fp8 v0, v1, v2, 2.0",
    lambda a, b, c: (
        2 + (parts(a, ml_dtypes.float8_e4m3fn) * parts(b, ml_dtypes.float8_e4m3fn)).sum(1)
    ),
    prepare=small(ml_dtypes.float8_e4m3fn),
)
lanewise(
    "gfx900",
    "v_mad_mix_f32 v0, v1, -v2, 1.0 op_sel:[1,0,0] op_sel_hi:[1,1,0]",
    lambda a, b, c: 1 - parts(a, "f2")[:, 1] * parts(b, "f2")[:, 0],
    prepare=small("f2"),
)
lanewise(
    "gfx1100",
    "v_add3_u32_e64_dpp v0, v1, v2, v3 row_ror:3 row_mask:0xf bank_mask:0xf",
    lambda a, b, c: np.roll(a.reshape(-1, 16), 3, 1).ravel() + b + c,
)
lanewise(
    "gfx1200",
    "v_permlanex16_var_b32 v0, v1, v2",
    lambda a, b, c: a[np.arange(32) & 16 ^ 16 | b & 15],
)
lanewise("gfx1200", "ds_bpermute_fi_b32 v0, v1, v2", lambda a, b, c: b[a // 4 % 32])


def swap_halves(state):
    state.v[0] = np.roll(state.v[1], 32)
    state.v[2] = state.v[4][state.v[3] // 4 % 64]


add("gfx1200", "v_permlane64_b32 v0, v1; ds_bpermute_b32 v2, v3, v4", swap_halves, wave64=True)


@of("gfx950", "v_permlane16_swap_b32 v0, v1; v_permlane32_swap_b32 v2, v3")
def _(state):
    for first, width in ((0, 16), (2, 32)):
        a, b = state.v[first : first + 2].reshape(2, -1, width)
        a[1::2], b[::2] = b[::2].copy(), a[1::2].copy()


@of(RDNA3, "v_swap_b16 v0.h, v1.l; v_swap_b16 v2.l, v2.h")
def _(state):
    a, b, c = state.v[:3].copy()
    state.v[:3] = halves(a, b), halves(a >> 16, b >> 16), halves(c >> 16, c)


@of(RDNA3, "v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v1, v0")
def _(state):
    state.v[[0, 1]] = state.v[[1, 0]]


@of(RDNA3, "v_dual_fmaak_f32 v0, v1, v2, 3.0 :: v_dual_fmamk_f32 v3, v0, 3.0, v1", small("f4"))
def _(state):
    v = state.v.view("f4")
    v[0], v[3] = v[1] * v[2] + 3, v[0] * 3 + v[1]


@of("gfx942", "v_mov_b64 v[0:1], v[2:3]; v_lshl_add_u64 v[4:5], v[0:1], 3, v[6:7]")
def _(state):
    (a,), (c,) = state.fields(2, 64, 1), state.fields(6, 64, 1)
    state.set_fields(0, 64, [a])
    state.set_fields(4, 64, [a * 8 + c])


@of("gfx950", "v_ashr_pk_i8_i32 v0, v1, v2, 23; v_ashr_pk_u8_i32 v0, v1, v2, 22 op_sel:[0,0,0,1]")
def _(state):
    both = state.v[1:3].view("i4")
    state.set_fields(0, 8, [*(both >> 23).clip(-128, 127), *(both >> 22).clip(0, 255)])


@of(
    "gfx803 gfx1030",
    "v_qsad_pk_u16_u8 v[0:1], v[2:3], v4, v[6:7]; v_mqsad_u32_u8 v[8:11], v[2:3], v4, v[12:15]",
)
def _(state):
    window, reference = state.fields(2, 8, 8).astype(int), state.fields(4, 8, 4).astype(int)
    distances = np.array([abs(window[n : n + 4] - reference) for n in range(4)])
    state.set_fields(0, 16, distances.sum(1) + state.fields(6, 16, 4).astype(int))
    state.v[8:12] = (distances * (reference != 0)).sum(1) + state.v[12:16]


@of(
    "gfx1030",
    "s_mov_b32 m0, 0x30002; v_movrelsd_2_b32 v0, v8; v_swaprel_b32 v16, v20; "
    "s_movrelsd_2_b32 s24, s28",
)
def _(state):
    state.v[[3, 19, 22]], state.s[3] = state.v[[10, 22, 19]], state.s[6]


@of(
    "gfx1151 gfx1200",
    "s_fmac_f32 s24, s25, s26; s_fmamk_f32 s28, s25, 1.5, s27; s_floor_f32 s29, s27; "
    "s_cvt_f16_f32 s30, s26; s_cmp_lt_f32 s25, s26; s_cselect_b32 s31, 1, 2",
    small("f4"),
)
def _(state):
    s = state.s.view("f4")
    s[0], s[4], s[5] = s[0] + s[1] * s[2], s[1] * 1.5 + s[3], np.floor(s[3])
    state.s[6:] = bits(s[2].astype("f2")), 1 if s[1] < s[2] else 2


@of("gfx1200", "s_mul_u64 s[24:25], s[26:27], s[28:29]; s_sub_nc_u64 s[30:31], s[30:31], s[26:27]")
def _(state):
    s = state.s.view("u8")
    s[0], s[3] = s[1] * s[2], s[3] - s[1]


@of(
    "gfx803",
    "s_lshr_b32 s36, 0, 0; s_cbranch_i_fork s[24:25], 2; v_mov_b32 v0, 1; s_branch 1; v_mov_b32 "
    "v0, 2; s_cbranch_join s36; s_mov_b64 exec, -1",
)
def _(state):
    state.v[0] = 1 + np.unpackbits(state.s[:2].view("u1"), bitorder="little")


def twice_half(state):
    state.v[0] += 1
    state.s[0] += 2


add(
    "gfx1030",
    "s_subvector_loop_begin s36, 3; v_add_nc_u32 v0, 1, v0; s_add_u32 s24, s24, 1; "
    "s_subvector_loop_end s36, -3",
    twice_half,
    wave64=True,
)


def lane_offsets(stride):
    def prepare(state, random):
        state.v[1] = random.permutation(state.lane) * stride

    return prepare


@of(
    "gfx1200",
    "s_load_b96 s[24:26], s[32:33], 8; s_load_i8 s27, s[32:33], 5; s_load_u16 s28, s[32:33], 6",
)
def _(state):
    memory = state.memory
    state.s[:5] = np.array([*memory[2:5], memory.view("i1")[5], memory.view("u2")[3]], "i8").astype(
        "u4"
    )


@of(
    "gfx90a gfx1010",
    "s_store_dwordx2 s[24:25], s[32:33], 8; s_atomic_add s26, s[32:33], 32 glc; s_atomic_umax_x2 "
    "s[28:29], s[32:33], 64",
)
def _(state):
    memory, s = state.memory, state.s
    memory[2:4], memory[8], s[2] = s[:2], memory[8] + s[2], memory[8]
    memory.view("u8")[8] = max(memory.view("u8")[8], s.view("u8")[2])


@of(
    "gfx90a gfx1010",
    "s_mov_b32 s0, 3; s_scratch_store_dword s24, s[32:33], 8; "
    "s_scratch_load_dwordx2 s[26:27], s[32:33], s0",
)
def _(state):
    state.memory[2], state.s[2:4] = state.s[0], state.memory[48:50]


@of("gfx90a", "s_mov_b32 m0, 512; global_load_dword v1, s[32:33] offset:16 lds", lane_offsets(4))
def _(state):
    state.lds[132:196] = state.memory[state.v[1] // 4 + 4]


@of("gfx950", "s_mov_b32 m0, 512; global_load_lds_dwordx4 v1, s[32:33]", lane_offsets(16))
def _(state):
    state.lds[128:384] = state.memory.reshape(-1, 4)[state.v[1] // 16].ravel()


@of(
    "gfx1030",
    "s_mov_b32 m0, 8; ds_write_addtid_b32 v0 offset:4; ds_read_addtid_b32 v1 offset:1024; "
    "global_load_dword_addtid v2, s[32:33] offset:8",
)
def _(state):
    state.lds[3:35], state.v[1], state.v[2] = state.v[0], state.lds[258:290], state.memory[2:34]


for target, keeps in (("gfx900", 0xFFFF), ("gfx90a", 0)):

    @of(target, "ds_read_u16_d16_hi v0, v1", lane_offsets(4))
    def _(state, keeps=keeps):
        state.v[0] = state.v[0] & keeps | state.lds[state.v[1] // 4] << 16


@of(
    "gfx803 gfx1100",
    "s_mov_b32 m0, 16; ds_append v0 offset:4; ds_consume v1 offset:8; s_mov_b32 m0, -1",
)
def _(state):
    state.v[0], state.v[1] = state.lds[5:7]
    state.lds[5] += len(state.lane)
    state.lds[6] -= len(state.lane)


@of("gfx900", "ds_add_src2_u32 v1 offset:256", lane_offsets(4))
def _(state):
    state.lds[:64] += state.lds[256:320]


@of("gfx900 gfx1200", "ds_condxchg32_rtn_b64 v[4:5], v1, v[2:3]", lane_offsets(8))
def _(state):
    places = state.v[1] // 4 + np.arange(2)[:, None]
    state.v[4:6] = old = state.lds[places]
    state.lds[places] = np.where(state.v[2:4] >> 31, state.v[2:4] & 0x7FFFFFFF, old)


def half_equal(state, random):
    lane_offsets(4)(state, random)
    state.v[3, ::2] = state.lds[state.v[1, ::2] // 4]


for target, assembly, update in (
    ("gfx1030", "ds_cmpst_rtn_b32 v0, v1, v3, v2", lambda old, a, b: np.where(old == b, a, old)),
    ("gfx1100", "ds_cmpstore_rtn_b32 v0, v1, v2, v3", lambda old, a, b: np.where(old == b, a, old)),
    (
        "gfx1100",
        "ds_wrap_rtn_b32 v0, v1, v2, v3",
        lambda old, a, b: np.where(old >= a, old - a, old + b),
    ),
    (
        "gfx1200",
        "ds_cond_sub_rtn_u32 v0, v1, v2",
        lambda old, a, b: np.where(old >= a, old - a, old),
    ),
    ("gfx1200", "ds_sub_clamp_rtn_u32 v0, v1, v2", lambda old, a, b: old - np.minimum(old, a)),
):

    @of(target, assembly, half_equal)
    def _(state, update=update):
        state.v[0] = old = state.lds[state.v[1] // 4]
        state.lds[state.v[1] // 4] = update(old, state.v[2], state.v[3])


def bfloats(state, random):
    state.v[1] = 4 * state.lane
    values = random.normal(size=(2, 2 * len(state.lane))).astype(ml_dtypes.bfloat16)
    state.v[2], state.memory[: len(state.lane)] = values.view("u4")


@of("gfx942 gfx1200", "global_atomic_pk_add_bf16 v1, v2, s[32:33]", bfloats)
def _(state):
    state.memory[: len(state.lane)].view(ml_dtypes.bfloat16)[:] += state.v[2].view(
        ml_dtypes.bfloat16
    )


@of(
    "gfx1200",
    "s_mov_b32 m0, 0x80000005; global_load_block v[32:63], v1, s[32:33]",
    lane_offsets(64),
)
def _(state):
    for n in (0, 2, 31):
        state.v[32 + n] = state.memory[state.v[1] // 4 + n]


def in_order(stride):
    def prepare(state, random):
        state.v[8] = stride * state.lane

    return prepare


@of("gfx950", "ds_read_b64_tr_b16 v[0:1], v8; ds_read_b64_tr_b8 v[2:3], v8", in_order(8))
def _(state):
    """Each 16 lanes read a tile with rows of 16 elements, and each lane gets a column."""
    for first, dtype, rows in ((0, "u2", 4), (2, "u1", 8)):
        tiles = state.lds[:128].view(dtype).reshape(4, rows, 16)
        state.set_fields(first, 64 // rows, tiles.transpose(1, 0, 2).reshape(rows, 64))


@of("gfx950", "ds_read_b96_tr_b6 v[0:2], v8", in_order(16))
def _(state):
    state.v[:3] = state.lds[:256].reshape(64, 4).T[:3]
    tiles = state.fields(0, 6, 16).T.reshape(4, 16, 16)
    state.set_fields(0, 6, tiles.transpose(1, 0, 2).reshape(16, 64))


@of("gfx1200", "global_load_tr_b128 v[0:3], v8, s[32:33]", in_order(16))
def _(state):
    tiles = state.memory[:128].view("u2").reshape(4, 8, 8)
    state.set_fields(0, 16, tiles.transpose(1, 0, 2).reshape(8, 32))


def shuffled(state, random):
    state.v[8] = 4 * random.permutation(state.lane)


@of("gfx803 gfx90a gfx1030", "ds_permute_b32 v0, v8, v1", shuffled)
def _(state):
    state.v[0, state.v[8] // 4] = state.v[1]


@of(
    "gfx90a",
    "ds_read2st64_b32 v[0:1], v8 offset0:1 offset1:3; "
    "ds_write2st64_b32 v8, v2, v3 offset0:5 offset1:4; "
    "ds_wrxchg2_rtn_b32 v[4:5], v8, v6, v7 offset0:128 offset1:0",
    in_order(4),
)
def _(state):
    rows = state.lds.reshape(-1, 64)
    state.v[:2], rows[[5, 4]] = rows[[1, 3]], state.v[2:4]
    state.v[4:6], rows[[2, 0]] = rows[[2, 0]], state.v[6:8]


@of("gfx1030 gfx1100", "v_permlane16_b32 v0, v2, s24, s25; v_permlanex16_b32 v1, v2, s24, s25")
def _(state):
    chosen = (state.s.view("u8")[0] >> 4 * (state.lane % 16) & 15).astype("u4") + (state.lane & 16)
    state.v[:2] = state.v[2, chosen], state.v[2, chosen ^ 16]


@of(
    "gfx1030",
    "s_mov_b32 m0, 2; v_movrels_b32 v0, v4; v_movreld_b32 v8, v1; v_movrelsd_b32 v12, v2; "
    "s_movrels_b32 s24, s25; s_movreld_b64 s[28:29], s[26:27]; v_swap_b32 v20, v21",
)
def _(state):
    state.v[[0, 10, 14, 20, 21]] = state.v[[6, 1, 4, 21, 20]]
    state.s[[0, 6, 7]] = state.s[[3, 2, 3]]


@of(
    "gfx90a",
    "s_set_gpr_idx_mode gpr_idx(SRC0); v_mov_b32 v30, v31; s_set_gpr_idx_on 2, gpr_idx(SRC0); "
    "v_mov_b32 v0, v4; s_set_gpr_idx_mode gpr_idx(DST); s_set_gpr_idx_idx 3; v_mov_b32 v8, v1; "
    "s_set_gpr_idx_off; v_mov_b32 v20, v21",
)
def _(state):
    state.v[[30, 0, 11, 20]] = state.v[[31, 6, 1, 21]]


@of("gfx90a", "v_pk_fma_f32 v[4:5], v[0:1], v[2:3], v[0:1]", small("f4"))
def _(state):
    a, b = state.v[:4].view("f4").reshape(2, 2, -1)
    state.v[4:6] = bits(a * b + a)


@of("gfx90a", "v_mad_i64_i32 v[4:5], vcc, v0, v1, v[2:3]")
def _(state):
    a, b = state.v[:2].view("i4").astype("i8")
    state.set_fields(4, 64, bits(a * b) + state.fields(2, 64, 1))


def descriptor(format_bits):
    """Thirty records of four bytes."""
    return (
        "s_mov_b32 s36, s32; s_or_b32 s37, s33, 0x40000; s_mov_b32 s38, {}; "
        f"s_mov_b32 s39, {format_bits << 12 | 0o7654:#x}"
    )


for target, format_bits, records, format_name in (
    ("gfx803", 10 << 3, 120, "BUF_DATA_FORMAT_16_16,BUF_NUM_FORMAT_SINT"),
    ("gfx90a", 10 << 3, 30, "BUF_DATA_FORMAT_16_16,BUF_NUM_FORMAT_SINT"),
    ("gfx1030", 56, 30, "BUF_FMT_16_16_SINT"),
    ("gfx1200", 42, 30, "BUF_FMT_16_16_SINT"),
):
    none = "null" if target == "gfx1200" else "0"

    @of(
        target,
        f"{descriptor(format_bits).format(records)}; "
        f"buffer_load_format_xyzw v[0:3], v8, s[36:39], {none} idxen; "
        f"tbuffer_store_format_xy v[4:5], v8, s[36:39], {none} format:[{format_name}] idxen",
        in_order(1),
    )
    def _(state):
        state.v[:4] = 0
        state.v[:4, :30] = bits(parts(state.memory[:30], "u1").T / np.float32(255))
        state.memory[:30] = halves(*state.v[4:6, :30].view("i4").clip(-32768, 32767))


@of(
    "gfx803",
    "s_mov_b32 s0, m0; s_mov_b32 m0, 40; ds_read_b32 v0, v8; ds_write_b32 v8, v1; s_mov_b32 m0, s0",
    in_order(4),
)
def _(state):
    """M0 limits LDS."""
    state.v[0] = np.where(state.lane < 10, state.lds[:64], 0)
    state.lds[:10] = state.v[1, :10]


@pytest.mark.parametrize("snippet", SNIPPETS.parameters())
def test_an_instruction_does_what_the_manual_says(snippet):
    SNIPPETS.check(snippet)
