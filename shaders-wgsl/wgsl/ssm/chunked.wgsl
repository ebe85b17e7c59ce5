// Mamba-2's scan as matrix products over CHUNK tokens at once, on cooperative matrices: f16 operands, f32 sums.
//
// With `drive` for x times the step, and `decay(s, t)` for the decay after token s up to and including token t:
//
//     y[t]  = decay(start, t) * (C[t] · state) + Σ decay(s, t) * (C[t] · B[s]) * drive[s]    over s <= t
//     state = decay(start, end) * state + Σ decay(s, end) * drive[s] * B[s]
//
// A workgroup takes ROWS rows of one head through every chunk. Their state stays f32, in registers; only the copy that
// C is multiplied by is rounded. Each operand of each chunk is normalised to f16's range by a power of two.

// In vectors of four. The padding spreads lines over banks.
const LINE = VECTORS + 2u;
const ROW_VECTORS = ROWS / 4u;
const TOKEN_VECTORS = CHUNK / 4u;
const DRIVE_LINE = ROW_VECTORS + 2u;
const MIX_LINE = TOKEN_VECTORS + 2u;
const PRODUCT_LINE = TOKEN_VECTORS + ROW_VECTORS + 1u;
const HALF_VECTORS = VECTORS / 2u;
const GAIN_LINE = HALF_VECTORS + 1u;
// The side of a fragment.
const SIDE_VECTORS = SIDE / 4u;

const_assert HEAD_SIZE % ROWS == 0u && ROWS % SIDE == 0u && CHUNK == CHUNK_FRAGMENTS * SIDE;
const_assert VECTORS == STATE_FRAGMENTS * SIDE_VECTORS && 4u * VECTORS >= STATE_SIZE && THREADS >= CHUNK * ROW_VECTORS;
const_assert LINE_LOADS * THREADS >= CHUNK * VECTORS && STATE_LOADS * THREADS >= ROWS * HALF_VECTORS;
const_assert STATE_FRAGMENTS % 2u == 0u;

// C for each token. Once that is used up, the mixes take its place: how much of each drive reaches each token's y.
var<workgroup> c_or_mix_lines: array<vec4<f16>, CHUNK * max(LINE, MIX_LINE)>;
// B for each token, and then the state of each row, so that one product takes C with both.
var<workgroup> b_and_state_lines: array<vec4<f16>, (CHUNK + ROWS) * LINE>;
var<workgroup> drives: array<vec4<f16>, CHUNK * DRIVE_LINE>;
// As they have decayed by the end of the chunk.
var<workgroup> lasting_drives: array<vec4<f16>, CHUNK * DRIVE_LINE>;
// For each token, C · B and then C · state. Once that is used up, the mixed drives take its place.
var<workgroup> products: array<vec4<f32>, CHUNK * PRODUCT_LINE>;
// What a chunk adds to the state, for half of each row at a time.
var<workgroup> state_gains: array<vec4<f32>, ROWS * GAIN_LINE>;
// Each token's logarithm of its decay, and their running sum.
var<workgroup> log_decays: array<f32, CHUNK>;
var<workgroup> elapsed: array<f32, CHUNK>;
// The magnitudes of B, C, the drives and the initial state.
var<workgroup> largest: array<atomic<u32>, 4>;

struct Thread {
    index: u32,
    // The token, and the four rows, whose x and y the thread handles. Surplus threads have none.
    token: u32,
    quad: u32,
    has_quad: bool,
}

struct Loaded {
    b: array<vec4<f32>, LINE_LOADS>,
    c: array<vec4<f32>, LINE_LOADS>,
    x: vec4<f32>,
    dt: f32,
}

// The powers of two that a chunk's operands have been multiplied by.
struct Exponents {
    b: i32,
    c: i32,
    drive: i32,
    state: i32,
}

alias HalfState = array<vec4<f32>, STATE_LOADS>;
alias State = array<HalfState, 2>;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) index: u32,
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(subgroup_size) width: u32,
) {
    let block = block_at(group.x);
    let sequence = sequence_at(group.y);
    let thread = Thread(index, index / ROW_VECTORS % CHUNK, index % ROW_VECTORS, index < CHUNK * ROW_VECTORS);
    let rate = rate_at(block.first_row / HEAD_SIZE);
    var loaded = load_chunk(block, sequence, thread, 0u);
    var state = load_state(block, sequence, index);

    forget_magnitudes(index);
    workgroupBarrier();
    for (var load = 0u; load < STATE_LOADS; load++) { // unroll
        offer_magnitude(3u, max(magnitude_of(state[0][load]), magnitude_of(state[1][load])), index % width);
    }
    var drive = survey(loaded, rate, thread, 0u, width);
    workgroupBarrier();
    add_up_decays(index);
    // No element of the state is larger.
    var state_bound = largest_of(3u);
    workgroupBarrier();

    for (var first_token = 0u; first_token < call.window.tokens; first_token += CHUNK) {
        let bounds = vec3(largest_of(0u), largest_of(1u), largest_of(2u));
        let exponents = exponents_for(vec4(bounds, state_bound));
        let chunk_elapsed = elapsed[CHUNK - 1u];
        // A is negative in every model. If it is not, decays exceed 1, and are divided by the largest.
        let headroom = max(chunk_elapsed, 0.0);
        stage(loaded, drive, state, exponents, chunk_elapsed - headroom, thread);
        loaded = load_chunk(block, sequence, thread, first_token + CHUNK);
        workgroupBarrier();

        forget_magnitudes(index);
        multiply_by_c(index / width, THREADS / width);
        find_gains(0u, index / width, THREADS / width);
        workgroupBarrier();

        stage_mixes(headroom, index);
        let from_state = scaled(own_product(thread) * grown(elapsed[thread.token]), -exponents.c - exponents.state);
        state[0] = with_gains(state[0], chunk_elapsed, exponents, index);
        let gain_bound = bounds.x * bounds.z * grown(headroom) * f32(CHUNK);
        state_bound = min(state_bound * grown(chunk_elapsed) + gain_bound, 3e38);
        workgroupBarrier();

        mix_drives(index / width, THREADS / width);
        find_gains(1u, index / width, THREADS / width);
        // As late as it can be, so that the loads have arrived.
        drive = survey(loaded, rate, thread, first_token + CHUNK, width);
        workgroupBarrier();
        add_up_decays(THREADS - 1u - index);
        workgroupBarrier();

        state[1] = with_gains(state[1], chunk_elapsed, exponents, index);
        let mixed = scaled(own_product(thread), MIX_EXPONENT - exponents.b - exponents.c - exponents.drive);
        let outputs = from_state + mixed * grown(headroom);
        if thread.has_quad {
            let first_row = block.first_row + 4u * thread.quad;
            for (var row = 0u; row < 4u; row++) { // unroll
                store_output(sequence, first_token + thread.token, first_row + row, outputs[row]);
            }
        }
    }
    store_state(state, block, sequence, index);
}

fn exponents_for(bounds: vec4<f32>) -> Exponents {
    return Exponents(exponent_for(bounds.x), exponent_for(bounds.y), exponent_for(bounds.z), exponent_for(bounds.w));
}

fn grown(log_decay: f32) -> f32 {
    return exp(clamp(log_decay, -110.0, 88.0));
}

fn own_product(thread: Thread) -> vec4<f32> {
    return products[thread.token * PRODUCT_LINE + TOKEN_VECTORS + thread.quad];
}

fn with_gains(before: HalfState, chunk_elapsed: f32, exponents: Exponents, thread: u32) -> HalfState {
    var after: HalfState;
    for (var load = 0u; load < STATE_LOADS; load++) { // unroll
        let share = state_share(0u, load, thread);
        let gain = scaled(state_gains[share.row * GAIN_LINE + share.vector], -exponents.b - exponents.drive);
        after[load] = before[load] * decay_of(vec4(chunk_elapsed)) + gain * grown(max(chunk_elapsed, 0.0));
    }
    return after;
}

// Takes the next chunk's steps and magnitudes, and returns the thread's drives. Tokens past the end take no step.
fn survey(loaded: Loaded, rate: f32, thread: Thread, first_token: u32, width: u32) -> vec4<f32> {
    let step = select(0.0, softplus(loaded.dt), first_token + thread.token < call.window.tokens);
    if thread.has_quad && thread.quad == 0u {
        // Decays come from differences of running sums, whose digits one huge term would swallow.
        log_decays[thread.token] = max(step * rate, -64.0);
    }
    var magnitudes = vec2(0u);
    for (var load = 0u; load < LINE_LOADS; load++) { // unroll
        magnitudes = max(magnitudes, vec2(magnitude_of(loaded.b[load]), magnitude_of(loaded.c[load])));
    }
    let drive = loaded.x * step;
    offer_magnitude(0u, magnitudes.x, thread.index % width);
    offer_magnitude(1u, magnitudes.y, thread.index % width);
    offer_magnitude(2u, magnitude_of(drive), thread.index % width);
    return drive;
}

fn add_up_decays(token: u32) {
    if token < CHUNK {
        var sum = 0.0;
        for (var earlier = 0u; earlier < CHUNK; earlier++) { // unroll
            sum += select(0.0, log_decays[earlier], earlier <= token);
        }
        elapsed[token] = sum;
    }
}

fn stage(loaded: Loaded, drive: vec4<f32>, state: State, exponents: Exponents, end: f32, thread: Thread) {
    for (var load = 0u; load < LINE_LOADS; load++) { // unroll
        let item = load * THREADS + thread.index;
        if LINE_LOADS * THREADS == CHUNK * VECTORS || item < CHUNK * VECTORS {
            let at = item / VECTORS * LINE + item % VECTORS;
            b_and_state_lines[at] = vec4<f16>(loaded.b[load] * power_of_two(exponents.b));
            c_or_mix_lines[at] = vec4<f16>(loaded.c[load] * power_of_two(exponents.c));
        }
    }
    for (var half = 0u; half < 2u; half++) { // unroll
        for (var load = 0u; load < STATE_LOADS; load++) { // unroll
            let share = state_share(half, load, thread.index);
            if share.is_own {
                let at = (CHUNK + share.row) * LINE + share.vector;
                b_and_state_lines[at] = vec4<f16>(state[half][load] * power_of_two(exponents.state));
            }
        }
    }
    if thread.has_quad {
        let normalised = drive * power_of_two(exponents.drive);
        let at = thread.token * DRIVE_LINE + thread.quad;
        drives[at] = vec4<f16>(normalised);
        lasting_drives[at] = vec4<f16>(normalised * grown(end - elapsed[thread.token]));
    }
}

// C · B sums 4 * VECTORS products of numbers below 2^15, and this brings it below 2^15 again.
const MIX_EXPONENT = 15 + i32(STATE_BITS);

fn stage_mixes(headroom: f32, index: u32) {
    for (var item = index; item < CHUNK * TOKEN_VECTORS; item += THREADS) {
        let token = item / TOKEN_VECTORS;
        let vector = item % TOKEN_VECTORS;
        let overlaps = products[token * PRODUCT_LINE + vector] * power_of_two(-MIX_EXPONENT);
        var weights: vec4<f32>;
        for (var part = 0u; part < 4u; part++) { // unroll
            let earlier = 4u * vector + part;
            let decay = grown(elapsed[token] - elapsed[earlier] - headroom);
            weights[part] = select(0.0, overlaps[part] * decay, earlier <= token);
        }
        c_or_mix_lines[token * MIX_LINE + vector] = vec4<f16>(weights);
    }
}
