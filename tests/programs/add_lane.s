// out[lane] = in[lane] + 3 * lane, for one wave of gfx90a, written by hand.
.amdgcn_target "amdgcn-amd-amdhsa--gfx90a"
.text
.globl add_lane
.p2align 8
.type add_lane,@function
add_lane:
    s_load_dwordx4 s[0:3], s[0:1], 0
    v_lshlrev_b32 v1, 2, v0
    s_waitcnt lgkmcnt(0)
    global_load_dword v2, v1, s[2:3]
    s_waitcnt vmcnt(0)
    v_mad_u32_u24 v2, v0, 3, v2
    global_store_dword v1, v2, s[0:1]
    s_endpgm

.rodata
.p2align 6
.amdhsa_kernel add_lane
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_next_free_vgpr 4
    .amdhsa_next_free_sgpr 4
    .amdhsa_accum_offset 4
.end_amdhsa_kernel

.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: add_lane
    .symbol: add_lane.kd
    .kernarg_segment_size: 16
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 0
    .private_segment_fixed_size: 0
    .wavefront_size: 64
    .sgpr_count: 4
    .vgpr_count: 4
    .max_flat_workgroup_size: 64
    .args:
      - {.offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.offset: 8, .size: 8, .value_kind: global_buffer, .address_space: global}
.end_amdgpu_metadata
