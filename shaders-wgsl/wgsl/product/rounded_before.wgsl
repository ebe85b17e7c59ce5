// Activations that to_integers.wgsl has rounded into the workspace.

fn load_rounded(start: u32, column: u32, chunk: u32) -> Rounded {
    let step = input_words[4u * (start + 2u * CHUNKS) + chunk];
    return Rounded(input_vectors[start + chunk], input_vectors[start + CHUNKS + chunk], bitcast<f32>(step));
}
