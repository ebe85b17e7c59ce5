// Stands in for common/subgroups on a device without them: every thread is a subgroup of its own.

fn shuffle_xor(value: f32, mask: u32) -> f32 {
    return value;
}

fn shuffle_xor_u32(value: u32, mask: u32) -> u32 {
    return value;
}
