// IQ3_XXS. Words 0 and 1: eight 8-bit indices. Word 2: signs, carrying the sub-scale. Word 3: the block's scale.

// import lutquant-block/chunk_integers: Chunk, scaled
// import lutquant-block/decoder: Words, bits
// import lutquant-block/signs: split_extra, with_signs
// slot table (common/table): look_up

fn decode(words: Words, chunk: u32) -> Chunk {
    let split = split_extra(words[2]);
    var quads: array<u32, 8>;
    for (var quad = 0u; quad < 8u; quad++) { // unroll
        let magnitudes = look_up(bits(words[quad / 4u], 8u * (quad % 4u), 8u));
        quads[quad] = with_signs(magnitudes, split.signs, quad);
    }
    return scaled(quads, vec2(bitcast<f32>(words[3]) * (f32(split.extra) * 0.5 + 0.25)));
}
