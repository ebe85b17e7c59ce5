// Writes a matmul's results, a word at a time: one f32, or two f16.

// import common/floats: F16, F32, f16_bits
// import lutquant-block/half: both_halves
// slot kernel: args, output
const HAS_OUTPUT_SCALE = false; // param
const ACCUMULATE = false; // param: whether results are added to what the output holds
const OUTPUT = F32; // param: F32 or F16
const VALUES_PER_WORD = select(1u, 2u, OUTPUT == F16);

// A column of f16 may end with the first half of a word, which is then not `is_whole`.
fn write_word(column: u32, word: u32, results: vec2<f32>, is_whole: bool) {
    let at = args.output_start + column * args.output_stride + word;
    var values = select(results, results * args.output_scale, HAS_OUTPUT_SCALE);
    if ACCUMULATE {
        values += select(vec2(bitcast<f32>(output[at])), both_halves(output[at]), OUTPUT == F16);
    }
    if OUTPUT == F32 {
        output[at] = bitcast<u32>(values.x);
    } else if is_whole {
        output[at] = f16_bits(values.x) | (f16_bits(values.y) << 16u);
    } else {
        output[at] = f16_bits(values.x) | (output[at] & 0xFFFF0000u);
    }
}
