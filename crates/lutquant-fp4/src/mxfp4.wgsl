// MXFP4. Words 0 to 3: codes. Word 4, a byte each: the E8M0 exponent.

// import lutquant-block/chunk_integers: Chunk
// import lutquant-block/decoder: Words, bits, share_of
// import lutquant-block/nibbles: levels_of

fn decode(words: Words, chunk: u32) -> Chunk {
    let exponent = bits(share_of(words[4], chunk, 4u), 0u, 8u);
    // Half the scale is 2^(exponent - 128). What lies beyond the range of a chunk's scale goes into its gain.
    let within = clamp(exponent, 2u, 228u);
    let half_scale = bitcast<f32>((within - 1u) << 23u);
    return Chunk(levels_of(words), vec2(half_scale), vec2(0.0), bitcast<f32>((127u + exponent - within) << 23u));
}
