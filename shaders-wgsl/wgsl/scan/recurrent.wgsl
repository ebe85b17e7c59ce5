// The scan, token by token, with the state in registers. scan/operands has the formulas.
//
// A workgroup is TEAMS *teams* of TEAM_THREADS threads. A team has TEAM_ROWS rows of one head, and each of its members
// holds 4 * VECTORS state elements of each row. A step stages STEP_TOKENS tokens in workgroup memory, while the next
// step's loads wait in registers. Within a step no thread waits for another.

// import common/decay: decay_of, softplus
// import common/row_blocks: Block, HEAD_PAIRS, block_at
// import common/sequences: Sequence, sequence_at, store_output, token_start
// import scan/operands: A_PER_ELEMENT, HEAD_SIZE, STATE_SIZE, ScanArgs, Terms, a_at, biased, load_terms, with_terms
// slot subgroups (common/subgroups or common/no_subgroups): shuffle_xor
const TEAMS = 8u; // param
const TEAM_THREADS = 16u; // param: a power of two
const TEAM_ROWS = 2u; // param
const STEP_TOKENS = 8u; // param
const FOLD = 1u; // param: the members whose sums are reduced by shuffles; 1 without subgroups
const BINDS_INITIAL = false; // param: a ninth storage buffer, which spares a separate final state its copy
const THREADS = TEAMS * TEAM_THREADS;
const BLOCK_M = TEAMS * TEAM_ROWS;
const VECTORS = max((STATE_SIZE + 4u * TEAM_THREADS - 1u) / (4u * TEAM_THREADS), 1u);
// A *line* is one token's B or C, in vectors of four.
const LINE = TEAM_THREADS * VECTORS;
const LINE_LOADS = (STEP_TOKENS * LINE + THREADS - 1u) / THREADS;
const X_LOADS = (STEP_TOKENS + TEAM_THREADS - 1u) / TEAM_THREADS;
// A team's outputs are reduced in batches of FOLD. The padding spreads the teams' partial sums over the memory banks.
const BATCHES = (STEP_TOKENS * TEAM_ROWS + FOLD - 1u) / FOLD;
const TEAM_PARTIALS = TEAM_THREADS + FOLD;
const STORES = (STEP_TOKENS * BLOCK_M + THREADS - 1u) / THREADS;

const_assert HEAD_SIZE % TEAM_ROWS == 0u && TEAM_ROWS <= 4u && countOneBits(FOLD) == 1u && TEAM_THREADS % FOLD == 0u;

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
@group(0) @binding(10) var<storage, read> initial: array<f32>; // if BINDS_INITIAL

var<workgroup> b_lines: array<array<vec4<f32>, LINE>, STEP_TOKENS>;
var<workgroup> c_lines: array<array<vec4<f32>, LINE>, STEP_TOKENS>;
// A vector holds the team's rows.
var<workgroup> dt_x: array<array<vec4<f32>, STEP_TOKENS>, TEAMS>;
// With A_PER_ELEMENT it holds delta instead, and each thread works out its own exp(dA).
var<workgroup> exp_dA: array<array<f32, STEP_TOKENS>, TEAMS>;
var<workgroup> partials: array<array<f32, TEAMS * TEAM_PARTIALS>, BATCHES>;

struct Thread {
    index: u32,
    team: u32,
    member: u32,
    // A team past the end of the block repeats the last team's rows, and stores nothing.
    first_row: u32,
    has_rows: bool,
}

struct Loaded {
    b: array<vec4<f32>, LINE_LOADS>,
    c: array<vec4<f32>, LINE_LOADS>,
    x: array<vec4<f32>, X_LOADS>,
    dt: array<f32, X_LOADS>,
}

alias State = array<array<vec4<f32>, VECTORS>, TEAM_ROWS>;
alias OwnTerms = array<Terms, STORES>;
alias OwnA = array<vec4<f32>, VECTORS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) index: u32, @builtin(workgroup_id) group: vec3<u32>) {
    let block = block_at(group.x);
    let sequence = sequence_at(group.y);
    let own_rows = index / TEAM_THREADS * TEAM_ROWS;
    let first_row = block.first_row + min(own_rows, block.rows - TEAM_ROWS);
    let thread = Thread(index, index / TEAM_THREADS, index % TEAM_THREADS, first_row, own_rows < block.rows);

    var loaded = load_step(block, sequence, thread, 0u);
    let own_a = load_a(thread);
    // One branch around all the loads lets them be in flight together.
    var state: State;
    if has_initial() {
        state = load_state(true, sequence.initial_start, thread);
    } else {
        state = load_state(false, sequence.state_start, thread);
    }
    for (var first_token = 0u; first_token < args.window.tokens; first_token += STEP_TOKENS) {
        stage_step(loaded, own_a[0].x, thread, first_token);
        workgroupBarrier();
        if first_token + STEP_TOKENS < args.window.tokens {
            loaded = load_step(block, sequence, thread, first_token + STEP_TOKENS);
        }
        let terms = load_own_terms(block, sequence, thread, first_token);
        advance(&state, own_a, thread);
        workgroupBarrier();
        reduce_and_store(terms, block, sequence, thread, first_token);
    }
    store_state(state, sequence, thread);
}

// Neighbouring members hold neighbouring state elements, so that loads and stores coalesce at any offset.
fn element_of(vector: u32, component: u32, member: u32) -> u32 {
    return (4u * vector + component) * TEAM_THREADS + member;
}

fn is_element(element: u32) -> bool {
    return 4u * LINE == STATE_SIZE || element < STATE_SIZE;
}

fn load_a(thread: Thread) -> OwnA {
    let head = thread.first_row / HEAD_SIZE;
    var own_a: OwnA;
    if !A_PER_ELEMENT {
        own_a[0].x = a_at(head);
        return own_a;
    }
    for (var vector = 0u; vector < VECTORS; vector++) { // unroll
        for (var component = 0u; component < 4u; component++) { // unroll
            let element = element_of(vector, component, thread.member);
            if is_element(element) {
                own_a[vector][component] = a_at(head * STATE_SIZE + element);
            }
        }
    }
    return own_a;
}

fn has_initial() -> bool {
    return BINDS_INITIAL && args.window.has_initial != 0u;
}

fn load_state(is_initial: bool, state_start: u32, thread: Thread) -> State {
    var state: State;
    for (var row = 0u; row < TEAM_ROWS; row++) { // unroll
        let start = state_start + (thread.first_row + row) * STATE_SIZE;
        for (var vector = 0u; vector < VECTORS; vector++) { // unroll
            for (var component = 0u; component < 4u; component++) { // unroll
                let element = element_of(vector, component, thread.member);
                if is_element(element) && is_initial {
                    state[row][vector][component] = initial[start + element]; // if BINDS_INITIAL
                } else if is_element(element) {
                    state[row][vector][component] = states[start + element];
                }
            }
        }
    }
    return state;
}

// The separate final state of a sequence that is out of range is zeros.
fn store_state(state: State, sequence: Sequence, thread: Thread) {
    if !(sequence.is_in_range || has_initial()) || !thread.has_rows {
        return;
    }
    for (var row = 0u; row < TEAM_ROWS; row++) { // unroll
        let start = sequence.state_start + (thread.first_row + row) * STATE_SIZE;
        for (var vector = 0u; vector < VECTORS; vector++) { // unroll
            for (var component = 0u; component < 4u; component++) { // unroll
                let element = element_of(vector, component, thread.member);
                if is_element(element) {
                    states[start + element] = select(0.0, state[row][vector][component], sequence.is_in_range);
                }
            }
        }
    }
}

fn is_line_load(item: u32) -> bool {
    return LINE_LOADS * THREADS == STEP_TOKENS * LINE || item < STEP_TOKENS * LINE;
}

// The workgroup loads B and C together, and each team its own x and dt, one token for each member.
fn load_step(block: Block, sequence: Sequence, thread: Thread, first_token: u32) -> Loaded {
    var loaded: Loaded;
    for (var load = 0u; load < LINE_LOADS; load++) { // unroll
        let item = load * THREADS + thread.index;
        let b_start = token_start(args.b, sequence, first_token + item / LINE) + block.group * STATE_SIZE;
        let c_start = token_start(args.c, sequence, first_token + item / LINE) + block.group * STATE_SIZE;
        for (var component = 0u; component < 4u; component++) { // unroll
            let element = element_of(item % LINE / TEAM_THREADS, component, thread.member);
            if is_line_load(item) && is_element(element) {
                loaded.b[load][component] = b[b_start + element];
                loaded.c[load][component] = c[c_start + element];
            }
        }
    }
    for (var load = 0u; load < X_LOADS; load++) { // unroll
        let token = load * TEAM_THREADS + thread.member;
        if token < STEP_TOKENS {
            let head = thread.first_row / HEAD_SIZE;
            loaded.dt[load] = dt[token_start(args.dt, sequence, first_token + token) + head];
            for (var row = 0u; row < TEAM_ROWS; row++) { // unroll
                loaded.x[load][row] = x[token_start(args.x, sequence, first_token + token) + thread.first_row + row];
            }
        }
    }
    return loaded;
}

// Tokens past the end get a delta of zero, which leaves the state as it is.
fn stage_step(loaded: Loaded, head_a: f32, thread: Thread, first_token: u32) {
    for (var load = 0u; load < LINE_LOADS; load++) { // unroll
        let item = load * THREADS + thread.index;
        if is_line_load(item) {
            b_lines[item / LINE][item % LINE] = loaded.b[load];
            c_lines[item / LINE][item % LINE] = loaded.c[load];
        }
    }
    for (var load = 0u; load < X_LOADS; load++) { // unroll
        let token = load * TEAM_THREADS + thread.member;
        if token < STEP_TOKENS {
            let own_dt = biased(loaded.dt[load], thread.first_row / HEAD_SIZE);
            let delta = select(0.0, softplus(own_dt), first_token + token < args.window.tokens);
            dt_x[thread.team][token] = loaded.x[load] * delta;
            exp_dA[thread.team][token] = select(decay_of(vec4(delta * head_a)).x, delta, A_PER_ELEMENT);
        }
    }
}

// Takes the state through the staged tokens, and leaves each output's partial sums in workgroup memory.
fn advance(state: ptr<function, State>, own_a: OwnA, thread: Thread) {
    var sums: array<array<f32, FOLD>, BATCHES>;
    for (var token = 0u; token < STEP_TOKENS; token++) { // unroll
        let own_dt_x = dt_x[thread.team][token];
        let staged_decay = exp_dA[thread.team][token];
        for (var vector = 0u; vector < VECTORS; vector++) { // unroll
            let own_b = b_lines[token][vector * TEAM_THREADS + thread.member];
            let own_c = c_lines[token][vector * TEAM_THREADS + thread.member];
            var decay = vec4(staged_decay);
            if A_PER_ELEMENT {
                decay = decay_of(staged_decay * own_a[vector]);
            }
            for (var row = 0u; row < TEAM_ROWS; row++) { // unroll
                const OUTPUT = token * TEAM_ROWS + row;
                let next = fma((*state)[row][vector], decay, own_b * own_dt_x[row]);
                (*state)[row][vector] = next;
                sums[OUTPUT / FOLD][OUTPUT % FOLD] = add_dot(sums[OUTPUT / FOLD][OUTPUT % FOLD], next, own_c);
            }
        }
    }
    for (var batch = 0u; batch < BATCHES; batch++) { // unroll
        let partial = reduce_by_shuffles(sums[batch], thread.member);
        partials[batch][thread.team * TEAM_PARTIALS + thread.member] = partial;
    }
}

// Adds up FOLD sums over FOLD neighbouring members, and gives the i-th of them the i-th result. At each level a member
// hands half of its sums to its partner, so that all of them together take FOLD - 1 shuffles.
fn reduce_by_shuffles(sums: array<f32, FOLD>, member: u32) -> f32 {
    var kept = sums;
    for (var level = 0u; level < countTrailingZeros(FOLD); level++) { // unroll
        const HALF = FOLD >> (level + 1u);
        let is_upper = (member & HALF) != 0u;
        for (var i = 0u; i < FOLD; i++) { // unroll
            if i < HALF {
                let lower = kept[i];
                let upper = kept[i | HALF];
                kept[i] = select(lower, upper, is_upper) + shuffle_xor(select(upper, lower, is_upper), HALF);
            }
        }
    }
    return kept[0];
}

fn add_dot(sum: f32, u: vec4<f32>, v: vec4<f32>) -> f32 {
    return fma(u.w, v.w, fma(u.z, v.z, fma(u.y, v.y, fma(u.x, v.x, sum))));
}

// For the outputs that the thread will store. Surplus ones repeat those of others.
fn load_own_terms(block: Block, sequence: Sequence, thread: Thread, first_token: u32) -> OwnTerms {
    var terms: OwnTerms;
    for (var i = 0u; i < STORES; i++) { // unroll
        let item = i * THREADS + thread.index;
        let row = block.first_row + min(item % BLOCK_M, block.rows - 1u);
        terms[i] = load_terms(sequence, first_token + item / BLOCK_M, row);
    }
    return terms;
}

fn reduce_and_store(terms: OwnTerms, block: Block, sequence: Sequence, thread: Thread, first_token: u32) {
    for (var i = 0u; i < STORES; i++) { // unroll
        let item = i * THREADS + thread.index;
        let token = item / BLOCK_M;
        let row = item % BLOCK_M;
        if token < STEP_TOKENS && row < block.rows {
            let output = token * TEAM_ROWS + row % TEAM_ROWS;
            let first = row / TEAM_ROWS * TEAM_PARTIALS + output % FOLD;
            var sum = 0.0;
            for (var partial = 0u; partial < TEAM_THREADS / FOLD; partial++) { // unroll
                sum += partials[output / FOLD][first + partial * FOLD];
            }
            let value = with_terms(sum, terms[i], block.first_row + row);
            store_output(sequence, first_token + token, block.first_row + row, value);
        }
    }
}
