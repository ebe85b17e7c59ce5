// Q4_K. Words 0 to 3: codes. Word 4, half each: the sub-scale and minimum. Word 5: the block's two f16 scales.

// import lutquant-block/chunk_integers: Chunk
// import lutquant-block/decoder: Words, share_of
// import lutquant-linear/four_bits: four_bit_codes
// import lutquant-linear/minima: with_minimum

fn decode(words: Words, chunk: u32) -> Chunk {
    return with_minimum(four_bit_codes(words), share_of(words[4], chunk, 2u), words[5]);
}
