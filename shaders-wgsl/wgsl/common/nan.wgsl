// `result`, unless `input` is a NaN, which must reach the output to be noticed. `min`, `max` and `clamp` turn one into a
// plausible number, and compilers turn a `select` on floats into those, so this looks at the bits.
fn keeping_nan(input: f32, result: f32) -> f32 {
    return select(result, input, (bitcast<u32>(input) & 0x7FFFFFFFu) > 0x7F800000u);
}
