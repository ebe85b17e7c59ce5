// Quantizes activations to int8 for matmul/dot_int8. A column becomes the first halves of its chunks, their second
// halves, then their scales. A thread quantizes one quad, and the eight threads of a chunk agree on its scale.

// import quantize_x/rounding: int8_scale_for, largest_of, quantized
// import quantize_x/source: QuantizeArgs, load_quads
const THREADS = 256u; // param
const QUADS = 1u;

@group(0) @binding(0) var<uniform> args: QuantizeArgs;
@group(0) @binding(1) var<storage, read> source_words: array<u32>;
@group(0) @binding(2) var<storage, read> source_vectors: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read_write> destination: array<u32>;

var<workgroup> largest_of_quad: array<u32, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    let quad = group.x * THREADS + thread;
    let values = load_quads(group.y, quad)[0];
    largest_of_quad[thread] = largest_of(values);
    workgroupBarrier();

    var largest = 0u;
    for (var other = 0u; other < 8u; other++) { // unroll
        largest = max(largest, largest_of_quad[thread / 8u * 8u + other]);
    }
    let scale = int8_scale_for(largest);
    let start = group.y * args.destination_stride;
    let chunk = quad / 8u;
    if chunk < args.chunks {
        let half = quad / 4u % 2u;
        destination[start + 4u * (half * args.chunks + chunk) + quad % 4u] = quantized(values, scale);
        if quad % 8u == 0u {
            destination[start + 8u * args.chunks + chunk] = bitcast<u32>(scale);
        }
    }
}
