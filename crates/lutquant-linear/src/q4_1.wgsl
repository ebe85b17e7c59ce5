// Q4_1. Words 0 to 3: codes. Word 4: the f16 scale and offset.

// import lutquant-block/chunk_integers: Chunk
// import lutquant-block/decoder: Words
// import lutquant-block/half: both_halves
// import lutquant-linear/four_bits: four_bit_codes

fn decode(words: Words, chunk: u32) -> Chunk {
    let scale_and_offset = both_halves(words[4]);
    return Chunk(four_bit_codes(words), scale_and_offset.xx, scale_and_offset.yy, 1.0);
}
