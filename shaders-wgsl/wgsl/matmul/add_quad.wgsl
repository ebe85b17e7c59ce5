// The arithmetic of the f32 matmuls.

// Adds the products of a quad of x with four rows. Each column of `four` holds one weight of them all.
fn add_quad(sums: vec4<f32>, four: mat4x4<f32>, x: vec4<f32>) -> vec4<f32> {
    return fma(four[3], x.wwww, fma(four[2], x.zzzz, fma(four[1], x.yyyy, fma(four[0], x.xxxx, sums))));
}
