// The causal convolution. A thread computes THREAD_TOKENS tokens of one channel, with its inputs in registers.
//
// Only the thread with a channel's first tokens reaches back into its history, so it can replace that without a race.

// import common/sequences: Sequence, Strided, Window, sequence_at, store_output, token_start
// import common/sigmoid: silu
const THREADS = 128u; // param
const THREAD_TOKENS = 8u; // param
const CHANNELS = 1u; // param
const WIDTH = 4u; // param: the weights of a channel
const HAS_BIAS = false; // param
const HAS_SILU = false; // param
const HISTORY = WIDTH - 1u;

const_assert THREAD_TOKENS >= HISTORY;

struct ConvArgs {
    window: Window,
    x: Strided,
    weights: Strided,
    bias: Strided,
}

@group(0) @binding(0) var<uniform> args: ConvArgs;
@group(0) @binding(1) var<storage, read_write> states: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<storage, read> ids: array<u32>;
@group(0) @binding(4) var<storage, read> x: array<f32>;
@group(0) @binding(5) var<storage, read> weights: array<f32>;
@group(0) @binding(6) var<storage, read> bias: array<f32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    let channel = (args.window.first_block + group.x) * THREADS + thread;
    if channel >= CHANNELS {
        return;
    }
    let sequence = sequence_at(group.y);
    let first_token = group.z * THREAD_TOKENS;

    var inputs: array<f32, HISTORY + THREAD_TOKENS>;
    for (var i = 0u; i < HISTORY; i++) { // unroll
        inputs[i] = input_at(sequence, channel, first_token + i);
    }
    for (var token = 0u; token < THREAD_TOKENS; token++) { // unroll
        inputs[HISTORY + token] = x[token_start(args.x, sequence, first_token + token) + channel];
    }
    var taps: array<f32, WIDTH>;
    for (var tap = 0u; tap < WIDTH; tap++) { // unroll
        taps[tap] = weights[args.weights.x + channel * WIDTH + tap];
    }
    var offset = 0.0;
    if HAS_BIAS {
        offset = bias[args.bias.x + channel];
    }
    if first_token == 0u && sequence.is_in_range {
        replace_history(sequence, channel);
    }

    for (var token = 0u; token < THREAD_TOKENS; token++) { // unroll
        var sum = 0.0;
        for (var tap = 0u; tap < WIDTH; tap++) { // unroll
            sum += inputs[token + tap] * taps[tap];
        }
        sum += offset;
        store_output(sequence, first_token + token, channel, select(sum, silu(sum), HAS_SILU));
    }
}

// `position` counts through the history and then through x.
fn input_at(sequence: Sequence, channel: u32, position: u32) -> f32 {
    if position < HISTORY {
        return states[sequence.state_start + channel * HISTORY + position];
    }
    return x[token_start(args.x, sequence, position - HISTORY) + channel];
}

fn replace_history(sequence: Sequence, channel: u32) {
    var latest: array<f32, WIDTH>;
    for (var i = 0u; i < HISTORY; i++) { // unroll
        latest[i] = input_at(sequence, channel, args.window.tokens + i);
    }
    for (var i = 0u; i < HISTORY; i++) { // unroll
        states[sequence.state_start + channel * HISTORY + i] = latest[i];
    }
}
