// How rows/rows keeps a chunk of a float format in workgroup memory: as it is.

// import lutquant-block/chunk_floats: Chunk, weights_of
// slot kernel: staged
const IS_QUANTIZED = false;

alias StagedChunk = array<f32, 32>;

fn stage_chunk(chunk: Chunk, row: u32, index: u32) {
    for (var weight = 0u; weight < 32u; weight++) { // unroll
        staged[row].chunks[index][weight] = weights_of(chunk, weight / 4u)[weight % 4u];
    }
}

// Weight `first` of a chunk and, if that is even, the next.
fn staged_weights(row: u32, index: u32, first: u32) -> vec2<f32> {
    return vec2(staged[row].chunks[index][first], staged[row].chunks[index][first | 1u]);
}
