// IQ2_XS. Word 0: four 9-bit indices. Word 1: signs, carrying the indices' last 4 bits.
// Word 2, a byte each: two sub-scales. Word 3: the block's scale.

// import lutquant-block/chunk_integers: Chunk, scaled
// import lutquant-block/decoder: Words, bits, share_of
// import lutquant-block/signs: split_extra
// import lutquant-iq2/groups: scales_of, signed_groups

fn decode(words: Words, chunk: u32) -> Chunk {
    let split = split_extra(words[1]);
    let sub_scales = share_of(words[2], chunk, 4u);
    let scales = scales_of(words[3], bits(sub_scales, 0u, 4u), bits(sub_scales, 4u, 4u));
    return scaled(signed_groups(words[0], split.extra, 9u, split.signs), scales);
}
