// Q8_0. Words 0 to 7: codes. Word 8, half each: the f16 scale.

// import lutquant-block/chunk_integers: Chunk, scaled
// import lutquant-block/decoder: Words, share_of
// import lutquant-block/half: low_half

fn decode(words: Words, chunk: u32) -> Chunk {
    let quads = array<u32, 8>(words[0], words[1], words[2], words[3], words[4], words[5], words[6], words[7]);
    return scaled(quads, vec2(low_half(share_of(words[8], chunk, 2u))));
}
