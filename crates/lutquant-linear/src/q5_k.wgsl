// Q5_K. Words 0 to 4: codes. Word 5, half each: the sub-scale and minimum. Word 6: the block's two f16 scales.

// import lutquant-block/chunk_integers: Chunk
// import lutquant-block/decoder: Words, share_of
// import lutquant-linear/five_bits: five_bit_codes
// import lutquant-linear/minima: with_minimum

fn decode(words: Words, chunk: u32) -> Chunk {
    return with_minimum(five_bit_codes(words), share_of(words[5], chunk, 2u), words[6]);
}
