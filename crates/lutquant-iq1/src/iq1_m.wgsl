// IQ1_M. Word 0: four 11-bit indices. Word 1, half each: their last 12 bits and the signs of the four shifts.
// Words 2 and 3: eight 3-bit sub-scales each, under the low and the high byte of the block's f16 scale.

// import lutquant-block/chunk_integers: Chunk, scaled
// import lutquant-block/decoder: Words, bits, index_of, share_of
// import lutquant-block/half: low_half
// import lutquant-iq1/ternary: TERNARY_UNIT, shifted_group

fn decode(words: Words, chunk: u32) -> Chunk {
    let details = share_of(words[1], chunk, 2u);
    var quads: array<u32, 8>;
    for (var group = 0u; group < 4u; group++) { // unroll
        let values = shifted_group(index_of(words[0], details, 11u, group), bits(details, 12u + group, 1u));
        quads[2u * group] = values.x;
        quads[2u * group + 1u] = values.y;
    }
    let scale = low_half((words[2] >> 24u) | ((words[3] >> 24u) << 8u)) * TERNARY_UNIT;
    let both = select(words[2], words[3], chunk % 8u >= 4u) >> (6u * (chunk % 4u));
    let sub_scales = vec2(f32(bits(both, 0u, 3u)), f32(bits(both, 3u, 3u)));
    return scaled(quads, scale * (2.0 * sub_scales + 1.0));
}
