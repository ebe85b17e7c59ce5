// A table of the 16 values in workgroup memory. Each has a memory bank to itself, so look-ups never conflict.

var<workgroup> table: array<u32, 16>;

const_assert THREADS >= 16u;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    if thread < 16u {
        table[thread] = computed_halves(thread);
    }
    workgroupBarrier();
    convert(thread, group.x);
}

fn halves_of(byte: u32) -> u32 {
    return table[byte & 15u] | (table[byte >> 4u] << 16u);
}
