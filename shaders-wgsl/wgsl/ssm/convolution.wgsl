// The causal convolution. A thread computes TILE tokens of one channel, with the last WIDTH inputs in registers.
//
// Only the first tile reaches back into the history, so its thread alone reads it, and can replace it without a race.

struct Convolution {
    window: Window,
    x: Place,
    weights: Place,
    bias: Place,
}

@group(0) @binding(0) var<uniform> call: Convolution;
@group(0) @binding(4) var<storage> x: array<f32>;
@group(0) @binding(5) var<storage> weights: array<f32>;
@group(0) @binding(6) var<storage> bias: array<f32>;

const_assert HISTORY == WIDTH - 1u && TILE >= HISTORY;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    let channel = (call.window.first_block + group.x) * THREADS + thread;
    if channel >= CHANNELS {
        return;
    }
    let sequence = sequence_at(group.y);
    let first_token = group.z * TILE;

    var inputs: array<f32, HISTORY + TILE>;
    for (var i = 0u; i < HISTORY; i++) { // unroll
        inputs[i] = input_at(sequence, channel, first_token + i);
    }
    for (var token = 0u; token < TILE; token++) { // unroll
        inputs[HISTORY + token] = x[token_start(call.x, sequence, first_token + token) + channel];
    }
    var taps: array<f32, WIDTH>;
    for (var tap = 0u; tap < WIDTH; tap++) { // unroll
        taps[tap] = weights[call.weights.x + channel * WIDTH + tap];
    }
    var offset = 0.0;
    if HAS_BIAS {
        offset = bias[call.bias.x + channel];
    }
    if first_token == 0u && sequence.is_in_range {
        replace_history(sequence, channel);
    }

    for (var token = 0u; token < TILE; token++) { // unroll
        var sum = 0.0;
        for (var tap = 0u; tap < WIDTH; tap++) { // unroll
            sum += inputs[token + tap] * taps[tap];
        }
        store_output(sequence, first_token + token, channel, activate(sum + offset));
    }
}

// `position` counts through the history and then through x.
fn input_at(sequence: Sequence, channel: u32, position: u32) -> f32 {
    if position < HISTORY {
        return states[sequence.state_start + channel * HISTORY + position];
    }
    return x[token_start(call.x, sequence, position - HISTORY) + channel];
}

fn replace_history(sequence: Sequence, channel: u32) {
    var latest: array<f32, WIDTH>;
    for (var i = 0u; i < HISTORY; i++) { // unroll
        latest[i] = input_at(sequence, channel, call.window.tokens + i);
    }
    for (var i = 0u; i < HISTORY; i++) { // unroll
        states[sequence.state_start + channel * HISTORY + i] = latest[i];
    }
}

// The exponent is never positive, so nothing overflows.
fn activate(value: f32) -> f32 {
    if !SILU {
        return value;
    }
    let e = exp(-min(abs(value), 110.0));
    return value * select(e, 1.0, value >= 0.0) / (1.0 + e);
}
