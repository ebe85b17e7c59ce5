@group(0) @binding(1) var<storage, read> weights: array<vec4<u32>>;
