// The entry to tiled.wgsl on devices with subgroups, of whatever width turns out to run.

@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(subgroup_size) width: u32,
) {
    multiply(thread, group, width);
}

fn fold_within_subgroup(sums: vec4<f32>, width: u32) -> vec4<f32> {
    var total = sums;
    for (var level = 0u; level < FOLD_LEVELS; level++) { // unroll
        if (LANES << level) < width {
            total += subgroupShuffleXor(total, LANES << level);
        }
    }
    return total;
}
