fn stage_chunk(values: Values, row: u32, slot: u32) {
    for (var word = 0u; word < CHUNK_WORDS; word++) { // unroll
        stage_word(bitcast<u32>(values[word / 4u][word % 4u]), row, slot, word);
    }
}
