// Mamba-2's scan as matrix products over a chunk of tokens at once, on cooperative matrices: f16 operands, f32 sums.
//
// In the terms of scan/operands, and with decay(s, t) for exp(Σ dA) after token s up to and including token t:
//
//     CB[t, s] = decay(s, t) * (C[t] · B[s]) for s <= t, and otherwise 0
//     y[t]     = decay(start, t) * (C[t] · state) + Σ CB[t, s] * dt_x[s]
//     state    = decay(start, end) * state + Σ decay(s, end) * dt_x[s] * B[s]
//
// A workgroup takes BLOCK_M rows of one head through every chunk. Their state stays f32, in registers; only the copy
// that C is multiplied by is rounded. Each operand of each chunk is scaled into f16's range by a power of two.

enable subgroups;

// import common/decay: decay_of, softplus
// import common/mma: Acc, FragA, FragB, MMA_DIM
// import common/normalise: normalising_exponent, power_of_two
// import common/row_blocks: Block, HEAD_PAIRS, block_at
// import common/sequences: Sequence, sequence_at, store_output, token_start
// import scan/operands: HEAD_SIZE, STATE_SIZE, ScanArgs, Terms, a_at, biased, load_terms, with_terms
const THREADS = 512u; // param: a multiple of the widest subgroup
const BLOCK_M = 32u; // param
const CHUNK_TOKENS = 32u; // param
// The vectors of four that hold a row's state, padded so that each half is whole fragments.
const VECTORS = (max(STATE_SIZE, 1u) + 2u * MMA_DIM - 1u) / (2u * MMA_DIM) * (MMA_DIM / 2u);
const HALF_VECTORS = VECTORS / 2u;
const ROW_VECTORS = BLOCK_M / 4u;
const TOKEN_VECTORS = CHUNK_TOKENS / 4u;
const FRAG_VECTORS = MMA_DIM / 4u;
const ROW_FRAGS = BLOCK_M / MMA_DIM;
const TOKEN_FRAGS = CHUNK_TOKENS / MMA_DIM;
const STATE_FRAGS = VECTORS / FRAG_VECTORS;
const LINE_LOADS = (CHUNK_TOKENS * VECTORS + THREADS - 1u) / THREADS;
const STATE_LOADS = (BLOCK_M * HALF_VECTORS + THREADS - 1u) / THREADS;
// A *line* is one token's or one row's share of a workgroup array, in vectors. Padding spreads lines over the banks.
const LINE = VECTORS + 2u;
const DT_X_LINE = ROW_VECTORS + 2u;
const CB_LINE = TOKEN_VECTORS + 2u;
const PRODUCT_LINE = TOKEN_VECTORS + ROW_VECTORS + 1u;
const UPDATE_LINE = HALF_VECTORS + 1u;
// C · B sums 4 * VECTORS products of numbers below 2^15. Dividing by 2^CB_EXPONENT brings it below 2^15 again.
const CB_EXPONENT = 16 + i32(firstLeadingBit(4u * VECTORS - 1u));

const_assert HEAD_SIZE % BLOCK_M == 0u && BLOCK_M % MMA_DIM == 0u && CHUNK_TOKENS % MMA_DIM == 0u;
const_assert THREADS >= CHUNK_TOKENS * ROW_VECTORS;

@group(0) @binding(0) var<uniform> args: ScanArgs;
@group(0) @binding(1) var<storage, read_write> states: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<storage, read> ids: array<u32>;
@group(0) @binding(4) var<storage, read> x: array<f32>;
@group(0) @binding(5) var<storage, read> dt: array<f32>;
@group(0) @binding(6) var<storage, read> a: array<f32>;
@group(0) @binding(7) var<storage, read> b: array<f32>;
@group(0) @binding(8) var<storage, read> c: array<f32>;
// For each head: the bias of dt, and D.
@group(0) @binding(9) var<uniform> head_constants: array<vec4<f32>, HEAD_PAIRS>;

// C for each token, and once that has been multiplied, CB.
var<workgroup> c_then_cb: array<vec4<f16>, CHUNK_TOKENS * max(LINE, CB_LINE)>;
// B for each token, followed by the state of each row, so that one product takes C with both.
var<workgroup> b_and_state: array<vec4<f16>, (CHUNK_TOKENS + BLOCK_M) * LINE>;
var<workgroup> staged_dt_x: array<vec4<f16>, CHUNK_TOKENS * DT_X_LINE>;
// decay(s, end) * dt_x[s].
var<workgroup> decayed_dt_x: array<vec4<f16>, CHUNK_TOKENS * DT_X_LINE>;
// For each token, C · B followed by C · state. Later, Σ CB * dt_x replaces C · state.
var<workgroup> products: array<vec4<f32>, CHUNK_TOKENS * PRODUCT_LINE>;
// What the chunk adds to the state, for half of each row at a time.
var<workgroup> state_update: array<vec4<f32>, BLOCK_M * UPDATE_LINE>;
var<workgroup> dA: array<f32, CHUNK_TOKENS>;
var<workgroup> dA_cumsum: array<f32, CHUNK_TOKENS>;
// The largest magnitudes of B, C, dt_x and the initial state, as `magnitude_of` gives them.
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
    dt_x: i32,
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
    let token = index / ROW_VECTORS;
    let thread = Thread(index, token % CHUNK_TOKENS, index % ROW_VECTORS, token < CHUNK_TOKENS);
    let head = block.first_row / HEAD_SIZE;
    let head_a = a_at(head);
    let first_row = block.first_row + 4u * thread.quad;
    var loaded = load_chunk(block, sequence, thread, 0u);
    var state = load_state(block, sequence, index);

    reset_largest(index);
    workgroupBarrier();
    for (var load = 0u; load < STATE_LOADS; load++) { // unroll
        raise_largest(3u, max(magnitude_of(state[0][load]), magnitude_of(state[1][load])), index % width);
    }
    var dt_x = prepare_chunk(loaded, head, head_a, thread, 0u, width);
    workgroupBarrier();
    add_up_dA(index);
    // An upper bound on the state's magnitudes.
    var state_bound = largest_of(3u);
    workgroupBarrier();

    for (var first_token = 0u; first_token < args.window.tokens; first_token += CHUNK_TOKENS) {
        let bounds = vec3(largest_of(0u), largest_of(1u), largest_of(2u));
        let exponents = exponents_for(vec4(bounds, state_bound));
        let chunk_dA = dA_cumsum[CHUNK_TOKENS - 1u];
        // A is negative in every model. If it is not, decays exceed 1, so they are staged divided by exp(headroom).
        let headroom = max(chunk_dA, 0.0);
        stage(loaded, dt_x, state, exponents, chunk_dA - headroom, thread);
        loaded = load_chunk(block, sequence, thread, first_token + CHUNK_TOKENS);
        var terms: array<Terms, 4>;
        for (var row = 0u; row < 4u; row++) { // unroll
            terms[row] = load_terms(sequence, first_token + thread.token, first_row + row);
        }
        workgroupBarrier();

        reset_largest(index);
        multiply_by_c(index / width, THREADS / width);
        multiply_for_update(0u, index / width, THREADS / width);
        workgroupBarrier();

        stage_cb(headroom, index);
        let decayed = own_product(thread) * bounded_exp(dA_cumsum[thread.token]);
        let from_state = times_power_of_two(decayed, -exponents.c - exponents.state);
        state[0] = updated(state[0], chunk_dA, exponents, index);
        let update_bound = bounds.x * bounds.z * bounded_exp(headroom) * f32(CHUNK_TOKENS);
        state_bound = min(state_bound * bounded_exp(chunk_dA) + update_bound, 3e38);
        workgroupBarrier();

        multiply_cb_by_dt_x(index / width, THREADS / width);
        multiply_for_update(1u, index / width, THREADS / width);
        // This waits for the next chunk's loads, so it comes as late as it can.
        dt_x = prepare_chunk(loaded, head, head_a, thread, first_token + CHUNK_TOKENS, width);
        workgroupBarrier();
        add_up_dA(THREADS - 1u - index);
        workgroupBarrier();

        state[1] = updated(state[1], chunk_dA, exponents, index);
        let unscale = CB_EXPONENT - exponents.b - exponents.c - exponents.dt_x;
        let from_chunk = times_power_of_two(own_product(thread), unscale);
        let outputs = from_state + from_chunk * bounded_exp(headroom);
        if thread.has_quad {
            for (var row = 0u; row < 4u; row++) { // unroll
                let value = with_terms(outputs[row], terms[row], first_row + row);
                store_output(sequence, first_token + thread.token, first_row + row, value);
            }
        }
    }
    store_state(state, block, sequence, index);
}

fn exponents_for(bounds: vec4<f32>) -> Exponents {
    return Exponents(exponent_for(bounds.x), exponent_for(bounds.y), exponent_for(bounds.z), exponent_for(bounds.w));
}

fn bounded_exp(exponent: f32) -> f32 {
    return exp(clamp(exponent, -110.0, 88.0));
}

fn own_product(thread: Thread) -> vec4<f32> {
    return products[thread.token * PRODUCT_LINE + TOKEN_VECTORS + thread.quad];
}

fn updated(before: HalfState, chunk_dA: f32, exponents: Exponents, thread: u32) -> HalfState {
    var after: HalfState;
    for (var load = 0u; load < STATE_LOADS; load++) { // unroll
        let share = state_share(0u, load, thread);
        let at = share.row * UPDATE_LINE + share.vector;
        let update = times_power_of_two(state_update[at], -exponents.b - exponents.dt_x);
        after[load] = before[load] * decay_of(vec4(chunk_dA)) + update * bounded_exp(max(chunk_dA, 0.0));
    }
    return after;
}

// Finds a chunk's dA and largest magnitudes, and returns the thread's dt_x. Tokens past the end get a delta of zero.
fn prepare_chunk(loaded: Loaded, head: u32, head_a: f32, thread: Thread, first_token: u32, width: u32) -> vec4<f32> {
    let delta = select(0.0, softplus(biased(loaded.dt, head)), first_token + thread.token < args.window.tokens);
    if thread.has_quad && thread.quad == 0u {
        // Decays are differences of cumulative sums, in which one huge dA would swallow the digits of the others.
        // At this floor the decay is zero in f32, so it wipes a state of any size.
        dA[thread.token] = max(delta * head_a, -104.0);
    }
    var magnitudes = vec2(0u);
    for (var load = 0u; load < LINE_LOADS; load++) { // unroll
        magnitudes = max(magnitudes, vec2(magnitude_of(loaded.b[load]), magnitude_of(loaded.c[load])));
    }
    let dt_x = loaded.x * delta;
    raise_largest(0u, magnitudes.x, thread.index % width);
    raise_largest(1u, magnitudes.y, thread.index % width);
    raise_largest(2u, magnitude_of(dt_x), thread.index % width);
    return dt_x;
}

fn add_up_dA(token: u32) {
    if token < CHUNK_TOKENS {
        var sum = 0.0;
        for (var earlier = 0u; earlier < CHUNK_TOKENS; earlier++) { // unroll
            sum += select(0.0, dA[earlier], earlier <= token);
        }
        dA_cumsum[token] = sum;
    }
}

fn stage(loaded: Loaded, dt_x: vec4<f32>, state: State, exponents: Exponents, end: f32, thread: Thread) {
    for (var load = 0u; load < LINE_LOADS; load++) { // unroll
        let item = load * THREADS + thread.index;
        if LINE_LOADS * THREADS == CHUNK_TOKENS * VECTORS || item < CHUNK_TOKENS * VECTORS {
            let at = item / VECTORS * LINE + item % VECTORS;
            b_and_state[at] = vec4<f16>(loaded.b[load] * power_of_two(exponents.b));
            c_then_cb[at] = vec4<f16>(loaded.c[load] * power_of_two(exponents.c));
        }
    }
    for (var half = 0u; half < 2u; half++) { // unroll
        for (var load = 0u; load < STATE_LOADS; load++) { // unroll
            let share = state_share(half, load, thread.index);
            if share.is_own {
                let at = (CHUNK_TOKENS + share.row) * LINE + share.vector;
                b_and_state[at] = vec4<f16>(state[half][load] * power_of_two(exponents.state));
            }
        }
    }
    if thread.has_quad {
        let normalised = dt_x * power_of_two(exponents.dt_x);
        let at = thread.token * DT_X_LINE + thread.quad;
        staged_dt_x[at] = vec4<f16>(normalised);
        decayed_dt_x[at] = vec4<f16>(normalised * bounded_exp(end - dA_cumsum[thread.token]));
    }
}

fn stage_cb(headroom: f32, index: u32) {
    for (var item = index; item < CHUNK_TOKENS * TOKEN_VECTORS; item += THREADS) {
        let token = item / TOKEN_VECTORS;
        let vector = item % TOKEN_VECTORS;
        let c_dot_b = products[token * PRODUCT_LINE + vector] * power_of_two(-CB_EXPONENT);
        var cb: vec4<f32>;
        for (var component = 0u; component < 4u; component++) { // unroll
            let earlier = 4u * vector + component;
            let decay = bounded_exp(dA_cumsum[token] - dA_cumsum[earlier] - headroom);
            cb[component] = select(0.0, c_dot_b[component] * decay, earlier <= token);
        }
        c_then_cb[token * CB_LINE + vector] = vec4<f16>(cb);
    }
}

// Matrix products. Subgroups, however many there are, take turns at the fragments of each result.

// Fills `products`.
fn multiply_by_c(subgroup: u32, subgroups: u32) {
    const FRAGMENTS = TOKEN_FRAGS * (TOKEN_FRAGS + ROW_FRAGS);
    for (var fragment = subgroup; fragment < FRAGMENTS; fragment += subgroups) {
        product_fragment(fragment % TOKEN_FRAGS * MMA_DIM, fragment / TOKEN_FRAGS * MMA_DIM);
    }
}

fn product_fragment(token: u32, line: u32) {
    var sum: Acc;
    for (var k = 0u; k < STATE_FRAGS; k++) { // unroll
        let frag_a = coopLoadT<FragA>(&c_then_cb[token * LINE + k * FRAG_VECTORS], LINE);
        let frag_b = coopLoad<FragB>(&b_and_state[line * LINE + k * FRAG_VECTORS], LINE);
        sum = coopMultiplyAdd(frag_a, frag_b, sum);
    }
    coopStoreT(sum, &products[token * PRODUCT_LINE + line / 4u], PRODUCT_LINE);
}

// Fills `state_update`. It starts with the last subgroups, which the product before it left idle.
fn multiply_for_update(half: u32, subgroup: u32, subgroups: u32) {
    for (var fragment = subgroups - 1u - subgroup; fragment < ROW_FRAGS * STATE_FRAGS / 2u; fragment += subgroups) {
        update_fragment(half, fragment % ROW_FRAGS * MMA_DIM, fragment / ROW_FRAGS * FRAG_VECTORS);
    }
}

fn update_fragment(half: u32, row: u32, vector: u32) {
    var sum: Acc;
    for (var k = 0u; k < TOKEN_FRAGS; k++) { // unroll
        let frag_a = coopLoad<FragA>(&decayed_dt_x[k * MMA_DIM * DT_X_LINE + row / 4u], DT_X_LINE);
        let frag_b = coopLoadT<FragB>(&b_and_state[k * MMA_DIM * LINE + half * HALF_VECTORS + vector], LINE);
        sum = coopMultiplyAdd(frag_a, frag_b, sum);
    }
    coopStoreT(sum, &state_update[row * UPDATE_LINE + vector], UPDATE_LINE);
}

// Replaces C · state in `products`.
fn multiply_cb_by_dt_x(subgroup: u32, subgroups: u32) {
    for (var fragment = subgroup; fragment < TOKEN_FRAGS * ROW_FRAGS; fragment += subgroups) {
        cb_dt_x_fragment(fragment % TOKEN_FRAGS * MMA_DIM, fragment / TOKEN_FRAGS * FRAG_VECTORS);
    }
}

fn cb_dt_x_fragment(token: u32, quad: u32) {
    var sum: Acc;
    for (var k = 0u; k < TOKEN_FRAGS; k++) { // unroll
        let frag_a = coopLoadT<FragA>(&c_then_cb[token * CB_LINE + k * FRAG_VECTORS], CB_LINE);
        let frag_b = coopLoadT<FragB>(&staged_dt_x[k * MMA_DIM * DT_X_LINE + quad], DT_X_LINE);
        sum = coopMultiplyAdd(frag_a, frag_b, sum);
    }
    coopStoreT(sum, &products[token * PRODUCT_LINE + TOKEN_VECTORS + quad], PRODUCT_LINE);
}

// Scaling into the range of f16.

// Added to a float's bits once the sign is shifted out, this wraps infinities and NaNs round to the smallest values.
// They then have no say in the scaling, and so spoil only the results that they enter.
const WRAP = 1u << 24u;

// A number that orders as the largest finite magnitude among `values` does.
fn magnitude_of(values: vec4<f32>) -> u32 {
    let each = (bitcast<vec4<u32>>(values) << vec4(1u)) + vec4(WRAP);
    return max(max(each.x, each.y), max(each.z, each.w));
}

fn reset_largest(thread: u32) {
    if thread < 4u {
        atomicStore(&largest[thread], WRAP);
    }
}

fn raise_largest(operand: u32, magnitude: u32, lane: u32) {
    let of_subgroup = subgroupMax(magnitude);
    if lane == 0u {
        atomicMax(&largest[operand], of_subgroup);
    }
}

fn largest_of(operand: u32) -> f32 {
    return bitcast<f32>((atomicLoad(&largest[operand]) - WRAP) >> 1u);
}

fn exponent_for(bound: f32) -> i32 {
    return normalising_exponent(bitcast<u32>(bound) >> 23u);
}

// In two multiplications, because the factor may lie beyond f32's range while the result does not.
fn times_power_of_two(values: vec4<f32>, exponent: i32) -> vec4<f32> {
    let within = clamp(exponent, -252, 252);
    let halfway = bitcast<vec4<u32>>(values * power_of_two(within / 2)) ^ vec4(args.window.zero);
    return bitcast<vec4<f32>>(halfway) * power_of_two(within - within / 2);
}

// Loads and stores.

// Neighbouring threads hold neighbouring elements, so that loads coalesce at any offset. B, C and the state all have
// their elements in this order, so no dot product changes.
fn element_of(vector: u32, component: u32) -> u32 {
    return component * VECTORS + vector;
}

fn is_element(element: u32) -> bool {
    return 4u * VECTORS == STATE_SIZE || element < STATE_SIZE;
}

// Surplus threads repeat the loads of others.
fn load_chunk(block: Block, sequence: Sequence, thread: Thread, first_token: u32) -> Loaded {
    var loaded: Loaded;
    for (var load = 0u; load < LINE_LOADS; load++) { // unroll
        let item = (load * THREADS + thread.index) % (CHUNK_TOKENS * VECTORS);
        let b_start = token_start(args.b, sequence, first_token + item / VECTORS) + block.group * STATE_SIZE;
        let c_start = token_start(args.c, sequence, first_token + item / VECTORS) + block.group * STATE_SIZE;
        for (var component = 0u; component < 4u; component++) { // unroll
            if is_element(element_of(item % VECTORS, component)) {
                loaded.b[load][component] = b[b_start + element_of(item % VECTORS, component)];
                loaded.c[load][component] = c[c_start + element_of(item % VECTORS, component)];
            }
        }
    }
    let token = first_token + thread.token;
    loaded.dt = dt[token_start(args.dt, sequence, token) + block.first_row / HEAD_SIZE];
    for (var row = 0u; row < 4u; row++) { // unroll
        loaded.x[row] = x[token_start(args.x, sequence, token) + block.first_row + 4u * thread.quad + row];
    }
    return loaded;
}

struct StateShare {
    row: u32,
    vector: u32,
    // If not, the thread is surplus, and repeats the work of another.
    is_own: bool,
}

fn state_share(half: u32, load: u32, thread: u32) -> StateShare {
    let item = load * THREADS + thread;
    let is_own = STATE_LOADS * THREADS == BLOCK_M * HALF_VECTORS || item < BLOCK_M * HALF_VECTORS;
    return StateShare(item / HALF_VECTORS % BLOCK_M, half * HALF_VECTORS + item % HALF_VECTORS, is_own);
}

fn load_state(block: Block, sequence: Sequence, thread: u32) -> State {
    var state: State;
    for (var half = 0u; half < 2u; half++) { // unroll
        for (var load = 0u; load < STATE_LOADS; load++) { // unroll
            let share = state_share(half, load, thread);
            let start = sequence.state_start + (block.first_row + share.row) * STATE_SIZE;
            for (var component = 0u; component < 4u; component++) { // unroll
                if is_element(element_of(share.vector, component)) {
                    state[half][load][component] = states[start + element_of(share.vector, component)];
                }
            }
        }
    }
    return state;
}

fn store_state(state: State, block: Block, sequence: Sequence, thread: u32) {
    for (var half = 0u; half < 2u; half++) { // unroll
        for (var load = 0u; load < STATE_LOADS; load++) { // unroll
            let share = state_share(half, load, thread);
            let start = sequence.state_start + (block.first_row + share.row) * STATE_SIZE;
            for (var component = 0u; component < 4u; component++) { // unroll
                if sequence.is_in_range && share.is_own && is_element(element_of(share.vector, component)) {
                    states[start + element_of(share.vector, component)] = state[half][load][component];
                }
            }
        }
    }
}
