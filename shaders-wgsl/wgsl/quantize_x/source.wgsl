// Reads the caller's activations at any offset, stride and length, in f32 or f16, so that matmul kernels need not.

// import lutquant-block/half: low_half
// slot kernel: QUADS, THREADS, args, source_vectors, source_words

struct QuantizeArgs {
    // In elements.
    source_start: u32,
    source_stride: u32,
    source_length: u32,
    source_is_f16: u32,
    // Whether the source is f32 in whole chunks of aligned vectors. If not, `source_vectors` is never read.
    source_is_vectors: u32,
    // In words.
    destination_stride: u32,
    chunks: u32,
    epsilon: f32,
    // Always 1.
    one: u32,
}

// What the workgroup holds in registers.
const HELD_QUADS = QUADS * THREADS;
alias Quads = array<vec4<f32>, QUADS>;

// QUADS quads of a column, THREADS apart. Those past the last chunk repeat its end.
fn load_quads(column: u32, first: u32) -> Quads {
    var quads: Quads;
    let start = args.source_start + column * args.source_stride;
    let last = 8u * args.chunks - 1u;
    if args.source_is_vectors != 0u {
        for (var i = 0u; i < QUADS; i++) { // unroll
            quads[i] = source_vectors[start / 4u + min(first + i * THREADS, last)];
        }
        return quads;
    }
    for (var i = 0u; i < QUADS; i++) { // unroll
        let at = 4u * min(first + i * THREADS, last);
        let words = vec4(bits_at(start, at), bits_at(start, at + 1u), bits_at(start, at + 2u), bits_at(start, at + 3u));
        quads[i] = bitcast<vec4<f32>>(words);
    }
    return quads;
}

// The bits of an element as f32, and zero past the column's end.
fn bits_at(start: u32, index: u32) -> u32 {
    let at = start + min(index, args.source_length - 1u);
    var word = source_words[at >> args.source_is_f16];
    if args.source_is_f16 != 0u {
        word = bitcast<u32>(low_half(word >> (16u * (at % 2u))));
    }
    return select(0u, word, index < args.source_length);
}
