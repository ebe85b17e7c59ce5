// Q1_0. Word 0: a bit that is set for a negative weight, with quad 0 at the top of each byte and the others below it.
// Word 1, half for each block of four chunks: the f16 scale.

// import lutquant-block/chunk_integers: Chunk, scaled
// import lutquant-block/decoder: Words, share_of
// import lutquant-block/half: low_half

fn decode(words: Words, chunk: u32) -> Chunk {
    // A sign bit above a set bit is the int8 64 or -64.
    var quads: array<u32, 8>;
    for (var quad = 0u; quad < 8u; quad++) { // unroll
        quads[quad] = ((words[0] << quad) & 0x80808080u) | 0x40404040u;
    }
    return scaled(quads, vec2(low_half(share_of(words[1], chunk / 4u, 2u)) * (1.0 / 64.0)));
}
