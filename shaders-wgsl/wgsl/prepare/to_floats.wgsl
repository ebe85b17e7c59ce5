// Copies columns as f32, padded with zeros to whole chunks. No arithmetic touches them, so it copies ids as well.
// A thread copies four elements, THREADS apart.

@group(1) @binding(0) var<storage, read_write> workspace: array<u32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    for (var turn = 0u; turn < 4u; turn++) { // unroll
        let index = (4u * group.x + turn) * THREADS + thread;
        if index < conversion.target_stride {
            workspace[target_of(group.y) + index] = bits_at(group.y, index);
        }
    }
}
