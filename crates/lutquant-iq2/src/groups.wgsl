// What the IQ2 formats have in common. A table entry is eight magnitudes, a byte each.

// import lutquant-block/decoder: index_of
// import lutquant-block/signs: with_signs
// slot table (common/table): look_up

// Four groups, from their `width`-bit indices and the chunk's sign word.
fn signed_groups(indices: u32, spill: u32, width: u32, signs: u32) -> array<u32, 8> {
    var quads: array<u32, 8>;
    for (var group = 0u; group < 4u; group++) { // unroll
        let magnitudes = look_up(index_of(indices, spill, width, group));
        quads[2u * group] = with_signs(magnitudes.x, signs, 2u * group);
        quads[2u * group + 1u] = with_signs(magnitudes.y, signs, 2u * group + 1u);
    }
    return quads;
}

// `scale` holds the bits of the block's scale as f32.
fn scales_of(scale: u32, first_sub_scale: u32, second_sub_scale: u32) -> vec2<f32> {
    return bitcast<f32>(scale) * (vec2(f32(first_sub_scale), f32(second_sub_scale)) * 0.25 + 0.125);
}
