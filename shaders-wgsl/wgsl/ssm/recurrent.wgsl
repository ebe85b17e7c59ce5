// The scan, token by token, with the state in registers.
//
// A workgroup is TEAMS teams of LANES threads. A team has TEAM_ROWS rows of one head, and each of its threads holds
// 4 * VECTORS state elements of each row. TILE tokens at a time are staged in workgroup memory, with their steps and
// decays worked out, while the next tile's loads wait in registers. Within a tile no thread waits for another.

const ROWS = TEAMS * TEAM_ROWS;
const LINE = LANES * VECTORS;
// A tile's sums are folded over FOLD lanes, FOLD sums at a time. The padding spreads the teams over banks.
const TEAM_PARTIALS = LANES + FOLD;

const_assert THREADS == TEAMS * LANES && HEAD_SIZE % TEAM_ROWS == 0u && TEAM_ROWS <= 4u && 4u * LINE >= STATE_SIZE;
const_assert LANES % FOLD == 0u && BATCHES * FOLD >= TILE * TEAM_ROWS && TOTALS * THREADS >= TILE * ROWS;
const_assert LINE_LOADS * THREADS >= TILE * LINE && ROW_LOADS * LANES >= TILE;

var<workgroup> b_lines: array<array<vec4<f32>, LINE>, TILE>;
var<workgroup> c_lines: array<array<vec4<f32>, LINE>, TILE>;
// x times the step, for each of a team's rows.
var<workgroup> drives: array<array<vec4<f32>, TILE>, TEAMS>;
// The decay, or the step where each state element has a decay of its own.
var<workgroup> paces: array<array<f32, TILE>, TEAMS>;
var<workgroup> partials: array<array<f32, TEAMS * TEAM_PARTIALS>, BATCHES>;

struct Thread {
    index: u32,
    team: u32,
    lane: u32,
    // A team past the end of the block repeats the last team's rows, and stores nothing.
    first_row: u32,
    has_rows: bool,
}

struct Loaded {
    b: array<vec4<f32>, LINE_LOADS>,
    c: array<vec4<f32>, LINE_LOADS>,
    x: array<vec4<f32>, ROW_LOADS>,
    dt: array<f32, ROW_LOADS>,
}

alias State = array<array<vec4<f32>, VECTORS>, TEAM_ROWS>;
alias Rates = array<vec4<f32>, VECTORS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) index: u32, @builtin(workgroup_id) group: vec3<u32>) {
    let block = block_at(group.x);
    let sequence = sequence_at(group.y);
    let own_rows = index / LANES * TEAM_ROWS;
    let first_row = block.first_row + min(own_rows, block.rows - TEAM_ROWS);
    let thread = Thread(index, index / LANES, index % LANES, first_row, own_rows < block.rows);

    var loaded = load_tile(block, sequence, thread, 0u);
    let rates = load_rates(thread);
    var state = load_state(sequence, thread);
    for (var first_token = 0u; first_token < call.window.tokens; first_token += TILE) {
        stage_tile(loaded, rates[0].x, thread, first_token);
        workgroupBarrier();
        if first_token + TILE < call.window.tokens {
            loaded = load_tile(block, sequence, thread, first_token + TILE);
        }
        advance(&state, rates, thread);
        workgroupBarrier();
        store_totals(block, sequence, thread, first_token);
    }
    store_state(state, sequence, thread);
}

// Neighbouring lanes hold neighbouring state elements, so that loads and stores coalesce at any offset.
fn element_of(vector: u32, part: u32, lane: u32) -> u32 {
    return (4u * vector + part) * LANES + lane;
}

fn is_element(element: u32) -> bool {
    return 4u * LINE == STATE_SIZE || element < STATE_SIZE;
}

fn load_rates(thread: Thread) -> Rates {
    let head = thread.first_row / HEAD_SIZE;
    var rates: Rates;
    if !RATE_PER_ELEMENT {
        rates[0].x = rate_at(head);
        return rates;
    }
    for (var vector = 0u; vector < VECTORS; vector++) { // unroll
        for (var part = 0u; part < 4u; part++) { // unroll
            let element = element_of(vector, part, thread.lane);
            if is_element(element) {
                rates[vector][part] = rate_at(head * STATE_SIZE + element);
            }
        }
    }
    return rates;
}

fn load_state(sequence: Sequence, thread: Thread) -> State {
    var state: State;
    for (var row = 0u; row < TEAM_ROWS; row++) { // unroll
        let start = sequence.state_start + (thread.first_row + row) * STATE_SIZE;
        for (var vector = 0u; vector < VECTORS; vector++) { // unroll
            for (var part = 0u; part < 4u; part++) { // unroll
                let element = element_of(vector, part, thread.lane);
                if is_element(element) {
                    state[row][vector][part] = states[start + element];
                }
            }
        }
    }
    return state;
}

fn store_state(state: State, sequence: Sequence, thread: Thread) {
    if !sequence.is_in_range || !thread.has_rows {
        return;
    }
    for (var row = 0u; row < TEAM_ROWS; row++) { // unroll
        let start = sequence.state_start + (thread.first_row + row) * STATE_SIZE;
        for (var vector = 0u; vector < VECTORS; vector++) { // unroll
            for (var part = 0u; part < 4u; part++) { // unroll
                let element = element_of(vector, part, thread.lane);
                if is_element(element) {
                    states[start + element] = state[row][vector][part];
                }
            }
        }
    }
}

fn is_line_load(item: u32) -> bool {
    return LINE_LOADS * THREADS == TILE * LINE || item < TILE * LINE;
}

// The workgroup loads B and C together, and each team its own x and dt, a token to a lane.
fn load_tile(block: Block, sequence: Sequence, thread: Thread, first_token: u32) -> Loaded {
    var loaded: Loaded;
    for (var load = 0u; load < LINE_LOADS; load++) { // unroll
        let item = load * THREADS + thread.index;
        let b_start = token_start(call.b, sequence, first_token + item / LINE) + block.group * STATE_SIZE;
        let c_start = token_start(call.c, sequence, first_token + item / LINE) + block.group * STATE_SIZE;
        for (var part = 0u; part < 4u; part++) { // unroll
            let element = element_of(item % LINE / LANES, part, thread.lane);
            if is_line_load(item) && is_element(element) {
                loaded.b[load][part] = b[b_start + element];
                loaded.c[load][part] = c[c_start + element];
            }
        }
    }
    for (var load = 0u; load < ROW_LOADS; load++) { // unroll
        let token = load * LANES + thread.lane;
        if token < TILE {
            loaded.dt[load] = dt[token_start(call.dt, sequence, first_token + token) + thread.first_row / HEAD_SIZE];
            for (var row = 0u; row < TEAM_ROWS; row++) { // unroll
                loaded.x[load][row] = x[token_start(call.x, sequence, first_token + token) + thread.first_row + row];
            }
        }
    }
    return loaded;
}

// Tokens past the end take a step of zero, which leaves the state as it is.
fn stage_tile(loaded: Loaded, rate: f32, thread: Thread, first_token: u32) {
    for (var load = 0u; load < LINE_LOADS; load++) { // unroll
        let item = load * THREADS + thread.index;
        if is_line_load(item) {
            b_lines[item / LINE][item % LINE] = loaded.b[load];
            c_lines[item / LINE][item % LINE] = loaded.c[load];
        }
    }
    for (var load = 0u; load < ROW_LOADS; load++) { // unroll
        let token = load * LANES + thread.lane;
        if token < TILE {
            let step = select(0.0, softplus(loaded.dt[load]), first_token + token < call.window.tokens);
            drives[thread.team][token] = loaded.x[load] * step;
            paces[thread.team][token] = select(decay_of(vec4(step * rate)).x, step, RATE_PER_ELEMENT);
        }
    }
}

// Takes the state through the staged tile, and leaves each output's partial sums in workgroup memory.
fn advance(state: ptr<function, State>, rates: Rates, thread: Thread) {
    var sums: array<array<f32, FOLD>, BATCHES>;
    for (var token = 0u; token < TILE; token++) { // unroll
        let drive = drives[thread.team][token];
        let pace = paces[thread.team][token];
        for (var vector = 0u; vector < VECTORS; vector++) { // unroll
            let b_part = b_lines[token][vector * LANES + thread.lane];
            let c_part = c_lines[token][vector * LANES + thread.lane];
            var decay = vec4(pace);
            if RATE_PER_ELEMENT {
                decay = decay_of(pace * rates[vector]);
            }
            for (var row = 0u; row < TEAM_ROWS; row++) { // unroll
                const OUTPUT = token * TEAM_ROWS + row;
                let next = fma((*state)[row][vector], decay, b_part * drive[row]);
                (*state)[row][vector] = next;
                sums[OUTPUT / FOLD][OUTPUT % FOLD] = add_dot(sums[OUTPUT / FOLD][OUTPUT % FOLD], next, c_part);
            }
        }
    }
    for (var batch = 0u; batch < BATCHES; batch++) { // unroll
        partials[batch][thread.team * TEAM_PARTIALS + thread.lane] = fold(sums[batch], thread.lane);
    }
}

fn add_dot(sum: f32, u: vec4<f32>, v: vec4<f32>) -> f32 {
    return fma(u.w, v.w, fma(u.z, v.z, fma(u.y, v.y, fma(u.x, v.x, sum))));
}

fn store_totals(block: Block, sequence: Sequence, thread: Thread, first_token: u32) {
    for (var turn = 0u; turn < TOTALS; turn++) { // unroll
        let item = turn * THREADS + thread.index;
        let token = item / ROWS;
        let row = item % ROWS;
        if token < TILE && row < block.rows {
            let output = token * TEAM_ROWS + row % TEAM_ROWS;
            let first = row / TEAM_ROWS * TEAM_PARTIALS + output % FOLD;
            var total = 0.0;
            for (var partial = 0u; partial < PARTIALS; partial++) { // unroll
                total += partials[output / FOLD][first + partial * FOLD];
            }
            store_output(sequence, first_token + token, block.first_row + row, total);
        }
    }
}
