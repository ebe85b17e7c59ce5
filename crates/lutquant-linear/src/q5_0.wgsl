// Q5_0. Words 0 to 4: the signed codes of quads 0 to 4, and pieces of the other three in the 3 bits below each code.
// Word 5, half each: the f16 scale.

// import lutquant-block/chunk_integers: Chunk, scaled
// import lutquant-block/decoder: Words, share_of
// import lutquant-block/half: low_half

fn decode(words: Words, chunk: u32) -> Chunk {
    // At the top of a byte, a code is an int8 that is 8 times too large.
    var quads: array<u32, 8>;
    for (var quad = 0u; quad < 5u; quad++) { // unroll
        quads[quad] = words[quad] & 0xF8F8F8F8u;
    }
    quads[5] = ((words[0] << 5u) & 0xE0E0E0E0u) | ((words[3] << 3u) & 0x18181818u);
    quads[6] = ((words[1] << 5u) & 0xE0E0E0E0u) | ((words[4] << 3u) & 0x18181818u);
    quads[7] = ((words[2] << 5u) & 0xE0E0E0E0u) | ((words[3] << 2u) & 0x10101010u) | ((words[4] << 1u) & 0x08080808u);
    return scaled(quads, vec2(low_half(share_of(words[5], chunk, 2u)) * 0.125));
}
