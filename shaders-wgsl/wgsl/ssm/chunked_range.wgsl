// Finds the magnitudes that chunked.wgsl normalises its operands by.

// Adding this to a float's bits, shifted clear of the sign, wraps infinities and NaNs round to the least magnitudes.
// So they spoil no number that they do not meet.
const WRAP = 1u << 24u;

// A number that orders as the largest finite magnitude among `values` does.
fn magnitude_of(values: vec4<f32>) -> u32 {
    let each = (bitcast<vec4<u32>>(values) << vec4(1u)) + vec4(WRAP);
    return max(max(each.x, each.y), max(each.z, each.w));
}

fn forget_magnitudes(thread: u32) {
    if thread < 4u {
        atomicStore(&largest[thread], WRAP);
    }
}

fn offer_magnitude(operand: u32, magnitude: u32, lane: u32) {
    let of_subgroup = subgroupMax(magnitude);
    if lane == 0u {
        atomicMax(&largest[operand], of_subgroup);
    }
}

fn largest_of(operand: u32) -> f32 {
    return bitcast<f32>((atomicLoad(&largest[operand]) - WRAP) >> 1u);
}

fn exponent_for(bound: f32) -> i32 {
    return normalising_exponent(bitcast<u32>(bound) >> 23u);
}

// In two steps, because the factor may lie beyond f32's range while the result does not.
fn scaled(values: vec4<f32>, exponent: i32) -> vec4<f32> {
    let within = clamp(exponent, -252, 252);
    // Compilers would join the steps, if they knew that no count has its top bit set.
    let zero = vec4(call.window.tokens >> 31u);
    let halfway = bitcast<vec4<u32>>(values * power_of_two(within / 2)) ^ zero;
    return bitcast<vec4<f32>>(halfway) * power_of_two(within - within / 2);
}
