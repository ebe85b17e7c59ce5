// Q2_K. Words 0 and 1: the even and the odd quads, 2 bits of each byte for each.
// Word 2, half each: a 4-bit sub-scale and minimum for each 16 weights. Word 3: an f16 factor for each of those kinds.

// import lutquant-block/chunk_integers: Chunk
// import lutquant-block/decoder: Words, bits, share_of
// import lutquant-block/half: both_halves

fn decode(words: Words, chunk: u32) -> Chunk {
    var quads: array<u32, 8>;
    for (var quad = 0u; quad < 8u; quad++) { // unroll
        quads[quad] = (words[quad % 2u] >> (2u * (quad / 2u))) & 0x03030303u;
    }
    let details = share_of(words[2], chunk, 2u);
    let sub_scales = vec2(f32(bits(details, 0u, 4u)), f32(bits(details, 8u, 4u)));
    let minima = vec2(f32(bits(details, 4u, 4u)), f32(bits(details, 12u, 4u)));
    let block_scales = both_halves(words[3]);
    return Chunk(quads, block_scales.x * sub_scales, -block_scales.y * minima, 1.0);
}
