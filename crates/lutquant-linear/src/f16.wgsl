// F16. Words 0 to 15: two weights each.

// import lutquant-block/chunk_floats: Chunk
// import lutquant-block/decoder: Words
// import lutquant-block/half: both_halves

fn decode(words: Words, chunk: u32) -> Chunk {
    var quads: array<vec4<f32>, 8>;
    for (var quad = 0u; quad < 8u; quad++) { // unroll
        quads[quad] = vec4(unpack2x16float(words[2u * quad]), unpack2x16float(words[2u * quad + 1u]));
    }
    // Widening exactly takes several times as long, so it is left to devices that flush this subnormal.
    if unpack2x16float((words[0] & 0x3FEu) | 1u).x == 0.0 {
        for (var quad = 0u; quad < 8u; quad++) { // unroll
            quads[quad] = vec4(both_halves(words[2u * quad]), both_halves(words[2u * quad + 1u]));
        }
    }
    return Chunk(quads);
}
