// Q5_1. Words 0 to 4: codes. Word 5: the f16 scale and offset.

// import lutquant-block/chunk_integers: Chunk
// import lutquant-block/decoder: Words
// import lutquant-block/half: both_halves
// import lutquant-linear/five_bits: five_bit_codes

fn decode(words: Words, chunk: u32) -> Chunk {
    let scale_and_offset = both_halves(words[5]);
    return Chunk(five_bit_codes(words), scale_and_offset.xx, scale_and_offset.yy, 1.0);
}
