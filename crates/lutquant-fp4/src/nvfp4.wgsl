// NVFP4. Words 0 to 3: codes. Word 4: in each of its halves, a 7-bit E4M3 scale for each chunk of the block.

// import lutquant-block/chunk_integers: Chunk, scaled
// import lutquant-block/decoder: Words
// import lutquant-block/nibbles: levels_of

fn decode(words: Words, chunk: u32) -> Chunk {
    // At bit 7 of an f16, an E4M3 number reads 256 times too small, subnormals included.
    let scales = unpack2x16float((words[4] << (7u - 7u * (chunk % 2u))) & 0x3F803F80u);
    return scaled(levels_of(words), scales * 128.0);
}
