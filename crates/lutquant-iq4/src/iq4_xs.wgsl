// IQ4_XS. Words 0 to 3: codes. Word 4: the block's f16 scale, under the top 2 bits of its eight sub-scales.
// Word 5: their low nibbles.
fn decode(words: Words, chunk: u32) -> Chunk {
    let place = chunk % 8u;
    let sub_scale = bits(words[5], 4u * place, 4u) + 16u * bits(words[4], 16u + 2u * place, 2u);
    return scaled(levels_of(words), vec2(low_half(words[4]) * (f32(sub_scale) - 32.0)));
}
