// The entry to tiled.wgsl on devices without subgroups: every slice takes its own turn.

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    multiply(thread, group, LANES);
}

fn fold_within_subgroup(sums: vec4<f32>, width: u32) -> vec4<f32> {
    return sums;
}
