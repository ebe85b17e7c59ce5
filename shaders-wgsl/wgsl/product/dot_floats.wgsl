// Products in f32, with activations read straight from storage.

fn add_products(sums: ptr<function, Sums>, rows: array<Chunk, 4>, starts: Starts, chunk: u32) {
    for (var quad = 0u; quad < 8u; quad++) { // unroll
        let four = transpose(mat4x4(
            weights_of(rows[0], quad), weights_of(rows[1], quad), weights_of(rows[2], quad), weights_of(rows[3], quad),
        ));
        for (var column = 0u; column < COLUMNS; column++) { // unroll
            let x = bitcast<vec4<f32>>(input_vectors[starts[column] + 8u * chunk + quad]);
            (*sums)[column] = add_quad((*sums)[column], four, x);
        }
    }
}

fn add_quad(sums: vec4<f32>, four: mat4x4<f32>, x: vec4<f32>) -> vec4<f32> {
    return fma(four[3], x.wwww, fma(four[2], x.zzzz, fma(four[1], x.yyyy, fma(four[0], x.xxxx, sums))));
}
