// import lutquant-block/chunk_integers: Chunk
// import lutquant-block/decoder: bits
// import lutquant-block/half: both_halves

// `details` begins with a byte each for the chunk's sub-scale and minimum. `block_scales` holds an f16 factor for each.
fn with_minimum(quads: array<u32, 8>, details: u32, block_scales: u32) -> Chunk {
    let products = both_halves(block_scales) * vec2(f32(bits(details, 0u, 8u)), f32(bits(details, 8u, 8u)));
    return Chunk(quads, products.xx, -products.yy, 1.0);
}
