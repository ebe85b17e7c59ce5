// BF16. Words 0 to 15: two weights each.

// import lutquant-block/chunk_floats: Chunk
// import lutquant-block/decoder: Words

fn decode(words: Words, chunk: u32) -> Chunk {
    var quads: array<vec4<f32>, 8>;
    for (var quad = 0u; quad < 8u; quad++) { // unroll
        quads[quad] = vec4(bf16_pair(words[2u * quad]), bf16_pair(words[2u * quad + 1u]));
    }
    return Chunk(quads);
}

fn bf16_pair(word: u32) -> vec2<f32> {
    return bitcast<vec2<f32>>(vec2(word << 16u, word & 0xFFFF0000u));
}
