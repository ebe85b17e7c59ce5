// Q4_K. Words 0 to 3: codes. Word 4, half each: the sub-scale and minimum. Word 5: the block's two f16 scales.
fn decode(words: Words, chunk: u32) -> Chunk {
    return with_minimum(four_bit_codes(words), share_of(words[4], chunk, 2u), words[5]);
}
