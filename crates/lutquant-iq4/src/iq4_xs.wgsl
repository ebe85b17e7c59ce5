// IQ4_XS. Words 0 to 3: codes. Word 4: the block's f16 scale, under the top 2 bits of its eight sub-scales.
// Word 5: their low nibbles.

// import lutquant-block/chunk_integers: Chunk, scaled
// import lutquant-block/decoder: Words, bits
// import lutquant-block/half: low_half
// import lutquant-block/nibbles: levels_of

fn decode(words: Words, chunk: u32) -> Chunk {
    let in_block = chunk % 8u;
    let sub_scale = bits(words[5], 4u * in_block, 4u) + 16u * bits(words[4], 16u + 2u * in_block, 2u);
    return scaled(levels_of(words), vec2(low_half(words[4]) * (f32(sub_scale) - 32.0)));
}
