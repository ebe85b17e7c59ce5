// RMS norm. A workgroup takes one token, and keeps it in registers between summing and scaling.

// import lutquant-llama/wgsl/common: sum_of
const WIDTH = 4096u; // param: the numbers of a token
const EPSILON = 1e-5; // param

// The token that goes to the start of `normed`.
@group(0) @binding(0) var<uniform> first_token: u32;
@group(0) @binding(1) var<storage, read> residual: array<vec4f>;
@group(0) @binding(2) var<storage, read> gains: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> normed: array<vec4f>;

const THREADS = 256u;
const VECTORS = WIDTH / 4u;
const PER_THREAD = (VECTORS + THREADS - 1u) / THREADS;

var<workgroup> thread_sums: array<f32, THREADS>;
var<workgroup> sums: array<f32, 16>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) token: vec3u, @builtin(local_invocation_index) thread: u32) {
    var scaled: array<vec4f, PER_THREAD>;
    var squares = vec4(0.0);
    for (var i = 0u; i < PER_THREAD; i++) {
        // Loading without a branch puts all of a thread's loads in flight together.
        let at = min(i * THREADS + thread, VECTORS - 1u);
        let x = residual[(first_token + token.x) * VECTORS + at];
        scaled[i] = x * gains[at];
        squares += select(vec4(0.0), x * x, i * THREADS + thread < VECTORS);
    }
    thread_sums[thread] = sum_of(squares);
    workgroupBarrier();

    if thread < 16u {
        var sum = 0.0;
        for (var i = 0u; i < THREADS; i += 16u) {
            sum += thread_sums[i + thread];
        }
        sums[thread] = sum;
    }
    workgroupBarrier();

    var total = 0.0;
    for (var i = 0u; i < 16u; i++) {
        total += sums[i];
    }
    let scale = inverseSqrt(total / f32(WIDTH) + EPSILON);
    for (var i = 0u; i < PER_THREAD; i++) {
        if i * THREADS + thread < VECTORS {
            normed[token.x * VECTORS + i * THREADS + thread] = scaled[i] * scale;
        }
    }
}
