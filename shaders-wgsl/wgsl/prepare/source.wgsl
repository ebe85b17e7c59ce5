// What the kernels that bring activations into the workspace have in common. They take any offset, stride and
// length, in f32 or f16, so that product kernels need not.

struct Conversion {
    // In elements of the source.
    start: u32,
    stride: u32,
    length: u32,
    is_half: u32,
    // Whether the source is f32 in whole chunks of aligned vectors.
    is_vectors: u32,
    // In words of the workspace.
    target_start: u32,
    target_stride: u32,
    chunks: u32,
}

@group(0) @binding(0) var<uniform> conversion: Conversion;
@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read> source_vectors: array<vec4<f32>>;

fn target_of(column: u32) -> u32 {
    return conversion.target_start + column * conversion.target_stride;
}

// The bits of an element as f32, and zero past the column's end.
fn bits_at(column: u32, index: u32) -> u32 {
    let at = conversion.start + column * conversion.stride + min(index, conversion.length - 1u);
    var word = source[at >> conversion.is_half];
    if conversion.is_half != 0u {
        word = bitcast<u32>(unpack2x16float(word >> (16u * (at % 2u))).x);
    }
    return select(0u, word, index < conversion.length);
}

alias Quads = array<vec4<f32>, QUADS>;

// QUADS quads, THREADS apart. Those past the last chunk repeat its end.
fn quads_at(column: u32, first: u32) -> Quads {
    var quads: Quads;
    let last = 8u * conversion.chunks - 1u;
    if conversion.is_vectors != 0u {
        for (var i = 0u; i < QUADS; i++) { // unroll
            quads[i] = source_vectors[(conversion.start + column * conversion.stride) / 4u + min(first + i * THREADS, last)];
        }
        return quads;
    }
    for (var i = 0u; i < QUADS; i++) { // unroll
        let at = 4u * min(first + i * THREADS, last);
        let words = vec4(bits_at(column, at), bits_at(column, at + 1u), bits_at(column, at + 2u), bits_at(column, at + 3u));
        quads[i] = bitcast<vec4<f32>>(words);
    }
    return quads;
}
