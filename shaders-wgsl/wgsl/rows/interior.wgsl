// The workgroups of rows.wgsl that meet no edge, without its branches. A 16-bit output leaves too few stores to hide
// them behind: they cost up to 1.4 times the time on an H100.

const_assert STORES_PER_ROW == 1u;

fn is_interior(first_row: u32, first_step: u32) -> bool {
    let has_whole_steps = rows.steps == MOST_STEPS && 2u * (first_step + MOST_STEPS) * STEP_WORDS <= rows.arena.output_halves;
    return rows.has_ids == 0u && first_row + TILE_ROWS <= rows.count && has_whole_steps && has_quick_word();
}

fn decode_interior(source_row: u32, first_row: u32, first_step: u32, thread: u32) {
    let row = thread % TILE_ROWS;
    let slot = thread / TILE_ROWS;
    let table_share = load_table(thread);
    var words: array<Words, MOST_STEPS>;
    for (var step = 0u; step < MOST_STEPS; step++) { // unroll
        words[step] = load_row(source_row, chunk_of(first_step + step, slot));
    }
    store_table(table_share, thread);
    if HAS_SCALES && slot == 0u {
        staged[row].scale = row_terms[source_row].x;
    }
    let start = rows.arena.output_start + first_row * rows.output_stride + first_step * STEP_WORDS + thread;
    for (var step = 0u; step < MOST_STEPS; step++) { // unroll
        workgroupBarrier();
        stage_chunk(decode(words[step], chunk_of(first_step + step, slot)), row, slot);
        workgroupBarrier();
        store_whole_words(start + step * STEP_WORDS, thread);
    }
}
