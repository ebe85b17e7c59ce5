// Rounds columns to int8. A column becomes the first halves of its chunks, their second halves, then their steps.
// A thread rounds one quad, and eight threads agree on a step.

@group(1) @binding(0) var<storage, read_write> workspace: array<u32>;

var<workgroup> largests: array<u32, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    let quad = group.x * THREADS + thread;
    let values = quads_at(group.y, quad)[0];
    largests[thread] = largest_of(values);
    workgroupBarrier();

    var largest = 0u;
    for (var other = 0u; other < 8u; other++) { // unroll
        largest = max(largest, largests[thread / 8u * 8u + other]);
    }
    let step = step_for(largest);
    let chunk = quad / 8u;
    if chunk < conversion.chunks {
        let half = quad / 4u % 2u;
        workspace[target_of(group.y) + 4u * (half * conversion.chunks + chunk) + quad % 4u] = rounded(values, step);
        if quad % 8u == 0u {
            workspace[target_of(group.y) + 8u * conversion.chunks + chunk] = bitcast<u32>(step);
        }
    }
}
