// import lutquant-block/decoder: Words, bits
// slot table (common/table): look_up

// The levels of 32 four-bit codes, which fill words 0 to 3 in weight order. A look-up gives two of them.
fn levels_of(words: Words) -> array<u32, 8> {
    var quads: array<u32, 8>;
    for (var quad = 0u; quad < 8u; quad++) { // unroll
        const start = 16u * (quad % 2u);
        let codes = words[quad / 2u];
        quads[quad] = look_up(bits(codes, start, 8u)) + (look_up(bits(codes, start + 8u, 8u)) << 16u);
    }
    return quads;
}
