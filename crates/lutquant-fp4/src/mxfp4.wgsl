// MXFP4. Words 0 to 3: codes. Word 4, a byte each: the E8M0 exponent.

// import lutquant-block/chunk_integers: Chunk
// import lutquant-block/decoder: Words, bits, share_of
// import lutquant-block/nibbles: levels_of

fn decode(words: Words, chunk: u32) -> Chunk {
    let exponent = bits(share_of(words[4], chunk, 4u), 0u, 8u);
    // Half the scale is subnormal for exponents 0 and 1, though most of their weights are not.
    let tiny = exponent < 2u;
    let half_scale = bitcast<f32>(select(exponent - 1u, exponent + 1u, tiny) << 23u);
    return Chunk(levels_of(words), vec2(half_scale), vec2(0.0), select(1.0, 0.25, tiny));
}
