// The least that a matmul can cost: reading as many bytes as its weights have, and nothing else.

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

// The least that a conversion can cost: reading its input and writing its output, neither waiting for the other.

@group(0) @binding(2) var<storage, read_write> output: array<vec4<u32>>;

@compute @workgroup_size(256)
fn read_and_write(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(num_workgroups) groups: vec3<u32>,
) {
    for (var at = group.x * 1024u + thread; at < min((group.x + 1u) * 1024u, arrayLength(&output)); at += 256u) {
        output[at] = at * vec4(0x9E3779B9u, 0x85EBCA6Bu, 0xC2B2AE35u, 0x27D4EB2Fu);
    }
    let share = (arrayLength(&weights) + groups.x - 1u) / groups.x;
    var mixed = vec4(0u);
    for (var at = group.x * share + thread; at < min((group.x + 1u) * share, arrayLength(&weights)); at += 256u) {
        mixed ^= weights[at];
    }
    if (mixed.x ^ mixed.y ^ mixed.z ^ mixed.w) == 0x9E3779B9u {
        sink[0] = thread;
    }
}
