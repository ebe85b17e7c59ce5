// The least that a product can cost: reading as many bytes as its weights have, and nothing else.

@group(0) @binding(0) var<storage, read> weights: array<vec4<u32>>;
@group(0) @binding(1) var<storage, read_write> sink: array<u32>;

@compute @workgroup_size(256)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    let at = group.x * 1024u + thread;
    let last = arrayLength(&weights) - 1u;
    let mixed = weights[min(at, last)] ^ weights[min(at + 256u, last)] ^ weights[min(at + 512u, last)] ^ weights[min(at + 768u, last)];
    // Next to never true, but the compiler cannot know.
    if (mixed.x ^ mixed.y ^ mixed.z ^ mixed.w) == 0x9E3779B9u {
        sink[0] = at;
    }
}
