// NVFP4. Words 0 to 3: codes. Word 4: in each of its halves, a byte for each chunk of the block. That is
// half the E4M3 scale as an f16, without the sign and the last seven bits, and never subnormal.

// import lutquant-block/chunk_integers: Chunk, scaled
// import lutquant-block/decoder: Words
// import lutquant-block/nibbles: levels_of

fn decode(words: Words, chunk: u32) -> Chunk {
    let scales = ((words[4] >> (8u * (chunk % 2u))) << 7u) & 0x7F807F80u;
    return scaled(levels_of(words), unpack2x16float(scales));
}
