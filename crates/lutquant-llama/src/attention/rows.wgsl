// The rows of a prompt's attention. A *row* is one query head of one token. A workgroup's rows share one head of keys and
// values, which are therefore read once for all heads of their group.

// import lutquant-llama/attention/layout: GROUP, Octet, query_start, vectors_of
// import lutquant-llama/attention/splits: Positions, positions_of
// slot kernel: BLOCK_M, batch, qkv

// What one workgroup takes.
struct Block {
    kv_head: u32,
    first_row: u32,
    positions: Positions,
}

fn last_row() -> u32 {
    return batch.count * GROUP - 1u;
}

fn block_of(workgroup: vec3u) -> Block {
    // The last rows have the most to look at, so they start first.
    let first_row = (last_row() / BLOCK_M - workgroup.y) * BLOCK_M;
    let last_token = token_of(first_row + BLOCK_M - 1u);
    return Block(workgroup.x, first_row, positions_of(workgroup.z, token_of(first_row), last_token));
}

// Rows past the batch repeat its last token.
fn token_of(row: u32) -> u32 {
    return min(row, last_row()) / GROUP;
}

fn head_of(block: Block, row: u32) -> u32 {
    return block.kv_head * GROUP + row % GROUP;
}

// As rotate_and_cache.wgsl left it.
fn load_query(block: Block, row: u32, octet: u32) -> Octet {
    let vectors = query_start(token_of(row), head_of(block, row)) + vectors_of(octet);
    return Octet(qkv[vectors.x], qkv[vectors.y]);
}

// Positions past the block's are masked, but must hold numbers, so they repeat its last.
fn position_in(block: Block, offset: u32) -> u32 {
    return block.positions.first + min(offset, block.positions.count - 1u);
}
