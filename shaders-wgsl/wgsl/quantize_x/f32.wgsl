// Normalises activations for the f32 matmuls, and pads them to whole chunks.

// import quantize_x/source: HELD_QUADS, QuantizeArgs, load_quads
// slot norm (quantize_x/norm): normalised
const THREADS = 256u; // param
const QUADS = 4u; // param: what a thread holds
const TEAM_THREADS = THREADS;

@group(0) @binding(0) var<uniform> args: QuantizeArgs;
@group(0) @binding(1) var<storage, read> source_words: array<u32>;
@group(0) @binding(2) var<storage, read> source_vectors: array<vec4<f32>>;
@group(0) @binding(3) var<storage, read> gains: array<vec4<f32>>;
@group(0) @binding(4) var<storage, read_write> destination: array<vec4<f32>>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    let first = group.x * HELD_QUADS + thread;
    let quads = normalised(load_quads(group.y, first), group.y, first, thread);
    for (var i = 0u; i < QUADS; i++) { // unroll
        if first + i * THREADS < 8u * args.chunks {
            destination[group.y * args.destination_stride / 4u + first + i * THREADS] = quads[i];
        }
    }
}
