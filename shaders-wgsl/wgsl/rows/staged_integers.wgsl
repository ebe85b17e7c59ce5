// Chunks wait in workgroup memory as integers, which takes little room, so that many workgroups run at once.

// `widened` flips these bits. Flipping them before and after the wait moves that from every pair to every quad.
const SIGN_BITS = 0x80808080u;

struct StagedChunk {
    quads: array<u32, 8>,
    // For each half: its scale, and its offset or else its gain.
    terms: array<vec2<f32>, 2>,
}

fn stage_chunk(chunk: Chunk, row: u32, slot: u32) {
    let second_terms = select(vec2(chunk.gain), chunk.offsets, HAS_OFFSETS);
    let terms = array(vec2(chunk.scales.x, second_terms.x), vec2(chunk.scales.y, second_terms.y));
    var quads = chunk.quads;
    for (var quad = 0u; quad < 8u; quad++) { // unroll
        quads[quad] ^= SIGN_BITS;
    }
    staged[row].chunks[slot] = StagedChunk(quads, terms);
}

// Weight `first` of a chunk and, if that is even, the next.
fn staged_weights(row: u32, slot: u32, first: u32) -> vec2<f32> {
    let quad = (staged[row].chunks[slot].quads[first / 4u] >> (8u * (first % 4u))) ^ SIGN_BITS;
    let terms = staged[row].chunks[slot].terms[first / 16u];
    return weights_of(Chunk(array(quad, 0u, 0u, 0u, 0u, 0u, 0u, 0u), terms.xx, terms.yy, terms.y), 0u).xy;
}
