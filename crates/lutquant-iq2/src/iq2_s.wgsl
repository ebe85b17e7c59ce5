// IQ2_S. Word 0: four 10-bit indices. Word 1: signs. Word 2, half each: the indices' last 8 bits and two sub-scales.
// Word 3: the block's scale.

// import lutquant-block/chunk_integers: Chunk, scaled
// import lutquant-block/decoder: Words, bits, share_of
// import lutquant-iq2/groups: scales_of, signed_groups

fn decode(words: Words, chunk: u32) -> Chunk {
    let details = share_of(words[2], chunk, 2u);
    let scales = scales_of(words[3], bits(details, 8u, 4u), bits(details, 12u, 4u));
    return scaled(signed_groups(words[0], details, 10u, words[1]), scales);
}
