// Pure arithmetic, whose time follows the GPU's clock.

@group(0) @binding(0) var<storage, read_write> sink: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var values = vec4(f32(id.x), 1.0, 2.0, 3.0);
    for (var turn = 0u; turn < 1024u; turn++) {
        values = fma(values, values.yzwx, vec4(0.25)) * 0.5;
    }
    // Never true, but the compiler cannot know.
    if values.x == -1.0 {
        sink[0] = values.y;
    }
}
