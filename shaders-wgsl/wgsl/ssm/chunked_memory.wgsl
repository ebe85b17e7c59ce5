// What chunked.wgsl loads and stores. Each thread has its share of a list of lines, in vectors of four.

// Neighbouring threads hold neighbouring elements, so that loads coalesce at any offset. B, C and the state all have
// their elements in this order, which no product notices.
fn element_of(vector: u32, part: u32) -> u32 {
    return part * VECTORS + vector;
}

fn is_element(element: u32) -> bool {
    return 4u * VECTORS == STATE_SIZE || element < STATE_SIZE;
}

// Surplus threads repeat the loads of others.
fn load_chunk(block: Block, sequence: Sequence, thread: Thread, first_token: u32) -> Loaded {
    var loaded: Loaded;
    for (var load = 0u; load < LINE_LOADS; load++) { // unroll
        let item = (load * THREADS + thread.index) % (CHUNK * VECTORS);
        let b_start = token_start(call.b, sequence, first_token + item / VECTORS) + block.group * STATE_SIZE;
        let c_start = token_start(call.c, sequence, first_token + item / VECTORS) + block.group * STATE_SIZE;
        for (var part = 0u; part < 4u; part++) { // unroll
            if is_element(element_of(item % VECTORS, part)) {
                loaded.b[load][part] = b[b_start + element_of(item % VECTORS, part)];
                loaded.c[load][part] = c[c_start + element_of(item % VECTORS, part)];
            }
        }
    }
    let token = first_token + thread.token;
    loaded.dt = dt[token_start(call.dt, sequence, token) + block.first_row / HEAD_SIZE];
    for (var row = 0u; row < 4u; row++) { // unroll
        loaded.x[row] = x[token_start(call.x, sequence, token) + block.first_row + 4u * thread.quad + row];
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
    let is_own = STATE_LOADS * THREADS == ROWS * HALF_VECTORS || item < ROWS * HALF_VECTORS;
    return StateShare(item / HALF_VECTORS % ROWS, half * HALF_VECTORS + item % HALF_VECTORS, is_own);
}

fn load_state(block: Block, sequence: Sequence, thread: u32) -> State {
    var state: State;
    for (var half = 0u; half < 2u; half++) { // unroll
        for (var load = 0u; load < STATE_LOADS; load++) { // unroll
            let share = state_share(half, load, thread);
            let start = sequence.state_start + (block.first_row + share.row) * STATE_SIZE;
            for (var part = 0u; part < 4u; part++) { // unroll
                if is_element(element_of(share.vector, part)) {
                    state[half][load][part] = states[start + element_of(share.vector, part)];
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
            for (var part = 0u; part < 4u; part++) { // unroll
                if sequence.is_in_range && share.is_own && is_element(element_of(share.vector, part)) {
                    states[start + element_of(share.vector, part)] = state[half][load][part];
                }
            }
        }
    }
}
