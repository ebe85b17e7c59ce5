fn stage_chunk(values: Values, row: u32, slot: u32) {
    for (var word = 0u; word < CHUNK_WORDS; word++) { // unroll
        let pair = pair_of(values[word / 2u], word % 2u);
        stage_word(bf16_bits(pair.x) | (bf16_bits(pair.y) << 16u), row, slot, word);
    }
}
