// Normalises columns and rounds them to f16. A column becomes its quads, each in the order 0, 2, 1, 3, then the
// exponent that it was scaled by. A workgroup does one column.

@group(1) @binding(0) var<storage, read_write> workspace: array<vec2<u32>>;

var<workgroup> largest: atomic<u32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    if thread == 0u {
        atomicStore(&largest, 0u);
    }
    var own_largest = 0u;
    for (var first = thread; first < 8u * conversion.chunks; first += QUADS * THREADS) {
        let quads = quads_at(group.y, first);
        for (var i = 0u; i < QUADS; i++) { // unroll
            own_largest = max(own_largest, largest_of(quads[i]));
        }
    }
    workgroupBarrier();
    atomicMax(&largest, own_largest);
    workgroupBarrier();

    let exponent = normalising_exponent(atomicLoad(&largest) >> 23u);
    for (var first = thread; first < 8u * conversion.chunks; first += QUADS * THREADS) {
        let quads = quads_at(group.y, first);
        var packed: array<vec2<u32>, QUADS>;
        for (var i = 0u; i < QUADS; i++) { // unroll
            let values = quads[i] * power_of_two(exponent);
            packed[i] = vec2(pack2x16float(values.xz), pack2x16float(values.yw));
        }
        for (var i = 0u; i < QUADS; i++) { // unroll
            let quad = first + i * THREADS;
            if quad < 8u * conversion.chunks {
                workspace[target_of(group.y) / 2u + quad] = packed[i];
            }
        }
    }
    if thread == 0u {
        workspace[target_of(group.y) / 2u + 8u * conversion.chunks] = vec2(bitcast<u32>(exponent));
    }
}
