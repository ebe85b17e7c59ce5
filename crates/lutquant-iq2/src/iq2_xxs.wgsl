// IQ2_XXS. Word 0: four 8-bit indices. Word 1: signs, carrying the sub-scale. Word 2: the block's scale.
fn decode(words: Words, chunk: u32) -> Chunk {
    let split = split_passenger(words[1]);
    return scaled(signed_groups(words[0], 0u, 8u, split.signs), scales_of(words[2], split.passenger, split.passenger));
}
