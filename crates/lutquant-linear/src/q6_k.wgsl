// Q6_K. Words 0 to 5: the signed codes of quads 0 to 5, and thirds of quads 6 and 7 in the 2 bits below each code.
// Word 6, half each: two int8 sub-scales. Word 7: a quarter of the block's scale.

// import lutquant-block/chunk_integers: Chunk, scaled
// import lutquant-block/decoder: Words, share_of

fn decode(words: Words, chunk: u32) -> Chunk {
    // At the top of a byte, a code is an int8 that is 4 times too large.
    var quads: array<u32, 8>;
    for (var quad = 0u; quad < 6u; quad++) { // unroll
        quads[quad] = words[quad] & 0xFCFCFCFCu;
    }
    quads[6] = quad_of_thirds(words[0], words[1], words[2]);
    quads[7] = quad_of_thirds(words[3], words[4], words[5]);

    let sub_scales = bitcast<vec2<i32>>(vec2(share_of(words[6], chunk, 2u)) << vec2(24u, 16u)) >> vec2(24u);
    return scaled(quads, bitcast<f32>(words[7]) * vec2<f32>(sub_scales));
}

fn quad_of_thirds(high: u32, middle: u32, low: u32) -> u32 {
    return ((high << 6u) & 0xC0C0C0C0u) | ((middle << 4u) & 0x30303030u) | ((low << 2u) & 0x0C0C0C0Cu);
}
