// Subgroup operations, for kernels that also run without them: see common/no_subgroups.

enable subgroups;

fn shuffle_xor(value: f32, mask: u32) -> f32 {
    return subgroupShuffleXor(value, mask);
}

fn shuffle_xor_u32(value: u32, mask: u32) -> u32 {
    return subgroupShuffleXor(value, mask);
}
