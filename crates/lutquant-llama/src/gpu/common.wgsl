// What attention and the sampler share.

// Below any score or logit, and finite, as fast math wants.
const MASKED = -1e30;

// The tokens of a pass.
struct Batch {
    // Of the first one.
    position: u32,
    count: u32,
}

fn sum_of(four: vec4f) -> f32 {
    return (four.x + four.y) + (four.z + four.w);
}

fn max_of(four: vec4f) -> f32 {
    return max(max(four.x, four.y), max(four.z, four.w));
}
