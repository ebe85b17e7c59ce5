// Quantizes activations to int8 for matmul/add_chunk. A column becomes the first halves of its chunks, their second
// halves, then their scales. A thread quantizes QUADS quads, and the eight threads of a chunk agree on its scale.

// import quantize_x/rounding: int8_scale_for, largest_of, quantized
// import quantize_x/source: HELD_QUADS, QuantizeArgs, load_quads
// slot norm (quantize_x/norm or quantize_x/no_norm): normalised
const THREADS = 256u; // param
const QUADS = 1u; // param
const TEAM_THREADS = THREADS;

@group(0) @binding(0) var<uniform> args: QuantizeArgs;
@group(0) @binding(1) var<storage, read> source_words: array<u32>;
@group(0) @binding(2) var<storage, read> source_vectors: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read> gains: array<vec4<f32>>;
@group(0) @binding(4) var<storage, read_write> destination: array<u32>;

var<workgroup> largest_of_quad: array<u32, HELD_QUADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    let first = group.x * HELD_QUADS + thread;
    let quads = normalised(load_quads(group.y, first), group.y, first, thread);
    for (var i = 0u; i < QUADS; i++) { // unroll
        largest_of_quad[i * THREADS + thread] = largest_of(quads[i]);
    }
    workgroupBarrier();

    for (var i = 0u; i < QUADS; i++) { // unroll
        var largest = 0u;
        for (var other = 0u; other < 8u; other++) { // unroll
            largest = max(largest, largest_of_quad[i * THREADS + thread / 8u * 8u + other]);
        }
        store(group.y, first + i * THREADS, quads[i], int8_scale_for(largest));
    }
}

fn store(column: u32, quad: u32, values: vec4<f32>, scale: f32) {
    let start = column * args.destination_stride;
    let chunk = quad / 8u;
    if chunk < args.chunks {
        let half = quad / 4u % 2u;
        destination[start + 4u * (half * args.chunks + chunk) + quad % 4u] = quantized(values, scale);
        if quad % 8u == 0u {
            destination[start + 8u * args.chunks + chunk] = bitcast<u32>(scale);
        }
    }
}
