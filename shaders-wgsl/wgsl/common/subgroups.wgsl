// Subgroup operations, for kernels that also run without them: see common/no_subgroups.

enable subgroups;

// An input of `main`.
struct Workgroup {
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(subgroup_size) width: u32,
}

fn subgroup_width(group: Workgroup) -> u32 {
    return group.width;
}

fn shuffle_xor(value: f32, mask: u32) -> f32 {
    return subgroupShuffleXor(value, mask);
}

fn shuffle_xor_u32(value: u32, mask: u32) -> u32 {
    return subgroupShuffleXor(value, mask);
}

fn shuffle_xor_vec4(value: vec4<f32>, mask: u32) -> vec4<f32> {
    return subgroupShuffleXor(value, mask);
}
