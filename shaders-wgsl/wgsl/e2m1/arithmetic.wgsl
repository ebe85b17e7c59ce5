// Bit arithmetic, with no table.

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    convert(thread, group.x);
}

fn halves_of(byte: u32) -> u32 {
    return computed_halves(byte);
}
