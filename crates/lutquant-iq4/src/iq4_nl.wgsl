// IQ4_NL. Words 0 to 3: codes. Word 4, half each: the f16 scale.

// import lutquant-block/chunk_integers: Chunk, scaled
// import lutquant-block/decoder: Words, share_of
// import lutquant-block/half: low_half
// import lutquant-block/nibbles: levels_of

fn decode(words: Words, chunk: u32) -> Chunk {
    return scaled(levels_of(words), vec2(low_half(share_of(words[4], chunk, 2u))));
}
