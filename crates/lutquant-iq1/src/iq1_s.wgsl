// IQ1_S. Word 0: four 11-bit indices. Word 1, half each: their last 12 bits, the sub-scale and the sign of the shift.
// Word 2: the block's scale.

// import lutquant-block/chunk_integers: Chunk, scaled
// import lutquant-block/decoder: Words, bits, index_of, share_of
// import lutquant-iq1/ternary: TERNARY_UNIT, shifted_group

fn decode(words: Words, chunk: u32) -> Chunk {
    let details = share_of(words[1], chunk, 2u);
    var quads: array<u32, 8>;
    for (var group = 0u; group < 4u; group++) { // unroll
        let values = shifted_group(index_of(words[0], details, 11u, group), bits(details, 15u, 1u));
        quads[2u * group] = values.x;
        quads[2u * group + 1u] = values.y;
    }
    let sub_scale = (2.0 * f32(bits(details, 12u, 3u)) + 1.0) * TERNARY_UNIT;
    return scaled(quads, vec2(bitcast<f32>(words[2]) * sub_scale));
}
