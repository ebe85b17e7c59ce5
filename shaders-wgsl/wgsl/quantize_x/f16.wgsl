// Scales activations into f16's range and rounds them, for matmul/gemm. A column becomes its quads, each in the order
// 0, 2, 1, 3, and then the exponent that it was scaled by.
//
// A workgroup takes one column. It reads that once to find the largest magnitude, and again only as far as it did not
// fit the registers.

// import common/normalise: even_normalising_exponent, power_of_two
// import quantize_x/rounding: largest_of
// import quantize_x/source: HELD_QUADS, QuantizeArgs, Quads, load_quads
// slot norm (quantize_x/norm or quantize_x/no_norm): inverse_rms, squares_of, times, with_gains
const THREADS = 256u; // param
const QUADS = 4u; // param: what a thread holds in registers
const TEAM_THREADS = THREADS;

@group(0) @binding(0) var<uniform> args: QuantizeArgs;
@group(0) @binding(1) var<storage, read> source_words: array<u32>;
@group(0) @binding(2) var<storage, read> source_vectors: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read> gains: array<vec4<f32>>;
@group(0) @binding(4) var<storage, read_write> destination: array<vec2<u32>>;

var<workgroup> largest: atomic<u32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    if thread == 0u {
        atomicStore(&largest, 0u);
    }
    var quads: Quads;
    var own_largest = 0u;
    var squares = 0.0;
    // From the column's end to its start, so that the first quads are the ones left in registers.
    for (var step = (8u * args.chunks + HELD_QUADS - 1u) / HELD_QUADS; step > 0u; step--) {
        let first = (step - 1u) * HELD_QUADS + thread;
        quads = load_quads(group.y, first);
        squares += squares_of(quads, first);
        quads = with_gains(quads, first);
        for (var i = 0u; i < QUADS; i++) { // unroll
            own_largest = max(own_largest, largest_of(quads[i]));
        }
    }
    let factor = inverse_rms(squares, thread);
    workgroupBarrier();
    atomicMax(&largest, largest_of(times(vec4(bitcast<f32>(own_largest)), factor)));
    workgroupBarrier();

    let exponent = even_normalising_exponent(atomicLoad(&largest) >> 23u);
    let start = group.y * args.destination_stride / 2u;
    for (var first = thread; first < 8u * args.chunks; first += HELD_QUADS) {
        if first >= HELD_QUADS {
            quads = with_gains(load_quads(group.y, first), first);
        }
        for (var i = 0u; i < QUADS; i++) { // unroll
            let values = times(quads[i], factor) * power_of_two(exponent);
            let quad = first + i * THREADS;
            if quad < 8u * args.chunks {
                destination[start + quad] = vec2(pack2x16float(values.xz), pack2x16float(values.yw));
            }
        }
    }
    if thread == 0u {
        destination[start + 8u * args.chunks] = vec2(bitcast<u32>(exponent));
    }
}
