// How rows/rows keeps a chunk of a quantized format in workgroup memory: as integers, which take little room, so that
// many workgroups run at once.

// import lutquant-block/chunk_integers: Chunk, HAS_OFFSETS, weights_of
// slot kernel: staged
const IS_QUANTIZED = true;

// `weights_of` flips these bits. Flipping them on the way in and out as well lets the compiler cancel the last two
// flips, which leaves one for each quad in place of one for each pair.
const SIGN_BITS = 0x80808080u;

struct StagedChunk {
    quads: array<u32, 8>,
    // For each half: its scale, and its offset or else its gain.
    terms: array<vec2<f32>, 2>,
}

fn stage_chunk(chunk: Chunk, row: u32, index: u32) {
    let second_terms = select(vec2(chunk.gain), chunk.offsets, HAS_OFFSETS);
    let terms = array(vec2(chunk.scales.x, second_terms.x), vec2(chunk.scales.y, second_terms.y));
    var quads = chunk.quads;
    for (var quad = 0u; quad < 8u; quad++) { // unroll
        quads[quad] ^= SIGN_BITS;
    }
    staged[row].chunks[index] = StagedChunk(quads, terms);
}

// Weight `first` of a chunk and, if that is even, the next.
fn staged_weights(row: u32, index: u32, first: u32) -> vec2<f32> {
    let quad = (staged[row].chunks[index].quads[first / 4u] >> (8u * (first % 4u))) ^ SIGN_BITS;
    let terms = staged[row].chunks[index].terms[first / 16u];
    return weights_of(Chunk(array(quad, 0u, 0u, 0u, 0u, 0u, 0u, 0u), terms.xx, terms.yy, terms.y), 0u).xy;
}
