// IQ3_S. Words 0 and 1: four 9-bit indices each. Word 2: signs. Word 3, a byte each: the last 4 bits of words 0 and 1.
// Word 4: the block's f16 scale, under four sub-scales.

// import lutquant-block/chunk_integers: Chunk, scaled
// import lutquant-block/decoder: Words, bits, index_of, share_of
// import lutquant-block/half: low_half
// slot table (common/table): look_up

fn decode(words: Words, chunk: u32) -> Chunk {
    let spills = share_of(words[3], chunk, 4u);
    var quads: array<u32, 8>;
    for (var quad = 0u; quad < 8u; quad++) { // unroll
        let magnitudes = look_up(index_of(words[quad / 4u], spills >> (4u * (quad / 4u)), 9u, quad % 4u));
        // The table holds 8 times an odd number, which flipping the high nibble negates.
        let group = quad / 2u;
        let negative = (words[2] >> (4u * (quad % 2u))) & (0x01010101u << group);
        quads[quad] = magnitudes ^ (negative * (0xF0u >> group));
    }
    let sub_scale = f32(bits(words[4], 16u + 4u * (chunk % 4u), 4u));
    return scaled(quads, vec2(low_half(words[4]) * (sub_scale * 0.25 + 0.125)));
}
