// import lutquant-block/chunk_integers: Chunk, scaled
// import lutquant-block/decoder: Words

// Words 0 and 1 hold negated values as signed codes: quads 0 and 4 at the top of each byte, and the others below them.
fn two_bit_chunk(words: Words, scale: f32) -> Chunk {
    // At the top of a byte, a code is an int8 that is 64 times too large.
    var quads: array<u32, 8>;
    for (var quad = 0u; quad < 8u; quad++) { // unroll
        quads[quad] = (words[quad / 4u] << (2u * (quad % 4u))) & 0xC0C0C0C0u;
    }
    return scaled(quads, vec2(scale * (-1.0 / 64.0)));
}
