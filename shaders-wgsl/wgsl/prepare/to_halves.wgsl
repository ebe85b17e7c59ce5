// Normalises columns and rounds them to f16. A column becomes its quads, each in the order 0, 2, 1, 3, then the
// exponent that it was scaled by. A workgroup does one column.

var<workgroup> largest: atomic<u32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    if thread == 0u {
        atomicStore(&largest, 0u);
    }
    var own_largest = 0u;
    for (var quad = thread; quad < 8u * conversion.chunks; quad += THREADS) {
        own_largest = max(own_largest, largest_of(quad_at(group.y, quad)));
    }
    workgroupBarrier();
    atomicMax(&largest, own_largest);
    workgroupBarrier();

    let exponent = normalising_exponent(atomicLoad(&largest) >> 23u);
    for (var quad = thread; quad < 8u * conversion.chunks; quad += THREADS) {
        let values = quad_at(group.y, quad) * power_of_two(exponent);
        workspace[target_of(group.y) + 2u * quad] = pack2x16float(values.xz);
        workspace[target_of(group.y) + 2u * quad + 1u] = pack2x16float(values.yw);
    }
    if thread == 0u {
        workspace[target_of(group.y) + 16u * conversion.chunks] = bitcast<u32>(exponent);
    }
}
