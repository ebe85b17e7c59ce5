// F32. Words 0 to 31: a weight each.

// import lutquant-block/chunk_floats: Chunk
// import lutquant-block/decoder: Words

fn decode(words: Words, chunk: u32) -> Chunk {
    var quads: array<vec4<f32>, 8>;
    for (var quad = 0u; quad < 8u; quad++) { // unroll
        let four = vec4(words[4u * quad], words[4u * quad + 1u], words[4u * quad + 2u], words[4u * quad + 3u]);
        quads[quad] = bitcast<vec4<f32>>(four);
    }
    return Chunk(quads);
}
