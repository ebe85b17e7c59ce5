// IQ2_XXS. Word 0: four 8-bit indices. Word 1: signs, carrying the sub-scale. Word 2: the block's scale.

// import lutquant-block/chunk_integers: Chunk, scaled
// import lutquant-block/decoder: Words
// import lutquant-block/signs: split_extra
// import lutquant-iq2/groups: scales_of, signed_groups

fn decode(words: Words, chunk: u32) -> Chunk {
    let split = split_extra(words[1]);
    return scaled(signed_groups(words[0], 0u, 8u, split.signs), scales_of(words[2], split.extra, split.extra));
}
