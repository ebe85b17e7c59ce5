// Q4_0. Words 0 to 3: signed codes, quads 0 to 3 in the low nibbles and 4 to 7 in the high ones.
// Word 4, half each: the f16 scale.

// import lutquant-block/chunk_integers: Chunk, scaled
// import lutquant-block/decoder: Words, share_of
// import lutquant-block/half: low_half

fn decode(words: Words, chunk: u32) -> Chunk {
    // At the top of a byte, a code is an int8 that is 16 times too large.
    var quads: array<u32, 8>;
    for (var word = 0u; word < 4u; word++) { // unroll
        quads[word] = (words[word] << 4u) & 0xF0F0F0F0u;
        quads[word + 4u] = words[word] & 0xF0F0F0F0u;
    }
    return scaled(quads, vec2(low_half(share_of(words[4], chunk, 2u)) * 0.0625));
}
