// TQ2_0. Words 0 and 1: codes. Word 2: the block's f16 scale.

// import lutquant-block/chunk_integers: Chunk
// import lutquant-block/decoder: Words
// import lutquant-block/half: low_half
// import lutquant-linear/two_bits: two_bit_chunk

fn decode(words: Words, chunk: u32) -> Chunk {
    return two_bit_chunk(words, low_half(words[2]));
}
