// Chunks of the float formats wait in workgroup memory as they are.

alias StagedChunk = array<f32, 32>;

fn stage_chunk(chunk: Chunk, row: u32, slot: u32) {
    for (var weight = 0u; weight < 32u; weight++) { // unroll
        staged[row].chunks[slot][weight] = weights_of(chunk, weight / 4u)[weight % 4u];
    }
}

// Weight `first` of a chunk and, if that is even, the next.
fn staged_weights(row: u32, slot: u32, first: u32) -> vec2<f32> {
    return vec2(staged[row].chunks[slot][first], staged[row].chunks[slot][first | 1u]);
}
