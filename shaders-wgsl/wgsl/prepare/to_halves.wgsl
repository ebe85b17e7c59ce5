// Normalises columns and rounds them to f16. A column becomes its quads, each in the order 0, 2, 1, 3, then the
// exponent that it was scaled by. A workgroup does one column, and reads only what exceeds its registers twice.

const HELD = QUADS * THREADS;

@group(1) @binding(0) var<storage, read_write> workspace: array<vec2<u32>>;

var<workgroup> largest: atomic<u32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    if thread == 0u {
        atomicStore(&largest, 0u);
    }
    var quads: Quads;
    var own_largest = 0u;
    // Backwards, so that the quads at hand afterwards are the first.
    for (var round = (8u * conversion.chunks + HELD - 1u) / HELD; round > 0u; round--) {
        quads = quads_at(group.y, (round - 1u) * HELD + thread);
        for (var i = 0u; i < QUADS; i++) { // unroll
            own_largest = max(own_largest, largest_of(quads[i]));
        }
    }
    workgroupBarrier();
    atomicMax(&largest, own_largest);
    workgroupBarrier();

    let exponent = even_normalising_exponent(atomicLoad(&largest) >> 23u);
    for (var first = thread; first < 8u * conversion.chunks; first += HELD) {
        if first >= HELD {
            quads = quads_at(group.y, first);
        }
        for (var i = 0u; i < QUADS; i++) { // unroll
            let values = quads[i] * power_of_two(exponent);
            let quad = first + i * THREADS;
            if quad < 8u * conversion.chunks {
                workspace[target_of(group.y) / 2u + quad] = vec2(pack2x16float(values.xz), pack2x16float(values.yw));
            }
        }
    }
    if thread == 0u {
        workspace[target_of(group.y) / 2u + 8u * conversion.chunks] = vec2(bitcast<u32>(exponent));
    }
}
