// Weights what the experts gave for a token's slots, and adds that up. A thread makes one word of output, and takes the
// slots in order, so every run gives the same bits.

// import matmul/output: VALUES_PER_WORD, write_word
const THREADS = 128u; // param
const SLOTS = 1u; // param

struct SumArgs {
    // Where the first token starts, and the stride.
    ids: vec2<u32>,
    routing_weights: vec2<u32>,
    output_start: u32,
    output_stride: u32,
    output_scale: f32,
    // The numbers of a slot's result.
    length: u32,
    first_word: u32,
    experts: u32,
}

@group(0) @binding(0) var<uniform> args: SumArgs;
@group(0) @binding(1) var<storage, read> results: array<f32>;
@group(0) @binding(2) var<storage, read> ids: array<u32>;
@group(0) @binding(3) var<storage, read> routing_weights: array<f32>;
@group(0) @binding(4) var<storage, read_write> output: array<u32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) thread: vec3<u32>) {
    let token = thread.y;
    let word = args.first_word + thread.x;
    let first = word * VALUES_PER_WORD;
    if first >= args.length {
        return;
    }
    var sums = vec2(0.0);
    for (var slot = 0u; slot < SLOTS; slot++) {
        // A slot without an expert may have any weight, even NaN.
        let has_expert = ids[args.ids.x + token * args.ids.y + slot] < args.experts;
        let weight = routing_weights[args.routing_weights.x + token * args.routing_weights.y + slot];
        for (var i = 0u; i < VALUES_PER_WORD; i++) { // unroll
            let result = results[(token * SLOTS + slot) * args.length + min(first + i, args.length - 1u)];
            sums[i] = fma(select(0.0, weight, has_expert), result, sums[i]);
        }
    }
    write_word(token, word, sums, first + 1u < args.length);
}
