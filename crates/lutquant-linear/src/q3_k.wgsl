// Q3_K. Words 0 to 2: in each byte, a signed code of quads 0 to 2, one of quads 3 to 5, and 2 bits of quads 6 and 7.
// Words 3 and 4: the signed 6-bit sub-scales of four chunks' first and last halves, over a byte of the f16 scale each.

// import lutquant-block/chunk_integers: Chunk, scaled
// import lutquant-block/decoder: Words
// import lutquant-block/half: low_half

fn decode(words: Words, chunk: u32) -> Chunk {
    // At the top of a byte, a code is an int8 that is 32 times too large.
    var quads: array<u32, 8>;
    for (var word = 0u; word < 3u; word++) { // unroll
        quads[word] = words[word] & 0xE0E0E0E0u;
        quads[word + 3u] = (words[word] << 3u) & 0xE0E0E0E0u;
    }
    quads[6] = ((words[0] << 6u) & 0xC0C0C0C0u) | ((words[2] << 5u) & 0x20202020u);
    quads[7] = ((words[1] << 6u) & 0xC0C0C0C0u) | ((words[2] << 4u) & 0x20202020u);

    let scale = low_half((words[3] & 0xFFu) | (words[4] << 8u)) * 0.03125;
    let sub_scales = bitcast<vec2<i32>>(vec2(words[3], words[4]) << vec2(6u * (chunk % 4u))) >> vec2(26u);
    return scaled(quads, scale * vec2<f32>(sub_scales));
}
