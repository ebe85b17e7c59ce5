// slot kernel: args

// `value`, in a form that the compiler cannot see through, so that it regroups no multiplications across this call.
// Multiplying the bits by one would not do: NVIDIA's compiler may swap that with a multiplication of floats.
fn opaque(value: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(value) ^ (args.one - 1u));
}
