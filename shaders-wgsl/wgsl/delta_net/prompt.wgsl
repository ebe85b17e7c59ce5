// Gated DeltaNet for many tokens, with the state in registers. delta_net/rule has the formulas.
//
// A step stages STEP_TOKENS tokens in workgroup memory, where each token's factors are worked out once, by one team.
// Then every team runs its row through them, while the next step's loads wait in registers.

// import common/row_blocks: Block, HEAD_PAIRS, block_at
// import common/sequences: Sequence, sequence_at, store_output, token_start
// import delta_net/rule: DeltaNetArgs, Factors, Share, VECTORS, advance, factors_of
// import delta_net/rule: load_gates, load_k_and_q, load_state, store_state
const TEAMS = 32u; // param
const TEAM_THREADS = 8u; // param: a power of two
const STEP_TOKENS = 16u; // param
const THREADS = TEAMS * TEAM_THREADS;
const BLOCK_M = TEAMS;
// A *line* is one token's k or q, in vectors of four.
const LINE = TEAM_THREADS * VECTORS;
// What a thread loads for a step: vectors of the lines, numbers of v, and its team's tokens' gates.
const LINE_LOADS = (STEP_TOKENS * LINE + THREADS - 1u) / THREADS;
const V_LOADS = (STEP_TOKENS * BLOCK_M + THREADS - 1u) / THREADS;
const TEAM_TOKENS = (STEP_TOKENS + TEAMS - 1u) / TEAMS;

@group(0) @binding(0) var<uniform> args: DeltaNetArgs;
@group(0) @binding(1) var<storage, read_write> states: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<storage, read> ids: array<u32>;
@group(0) @binding(4) var<storage, read> v: array<f32>;
@group(0) @binding(5) var<storage, read> q: array<f32>;
@group(0) @binding(6) var<storage, read> k: array<f32>;
@group(0) @binding(7) var<storage, read> alpha: array<f32>;
@group(0) @binding(8) var<storage, read> beta: array<f32>;
// For each value head: a, and the bias of alpha.
@group(0) @binding(9) var<uniform> head_constants: array<vec4<f32>, HEAD_PAIRS>;

var<workgroup> k_lines: array<vec4<f32>, STEP_TOKENS * LINE>;
var<workgroup> q_lines: array<vec4<f32>, STEP_TOKENS * LINE>;
var<workgroup> staged_factors: array<Factors, STEP_TOKENS>;
// For each token, each row's number.
var<workgroup> staged_v: array<f32, STEP_TOKENS * BLOCK_M>;
var<workgroup> staged_y: array<f32, STEP_TOKENS * BLOCK_M>;

struct Loaded {
    k_and_q: array<mat2x4<f32>, LINE_LOADS>,
    v: array<f32, V_LOADS>,
    gates: array<vec2<f32>, TEAM_TOKENS>,
}

// A member's shares of one token.
struct Shares {
    k: Share,
    q: Share,
}

@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(subgroup_size) subgroup_size: u32, // if subgroups
) {
    var width = 1u;
    width = subgroup_size; // if subgroups
    let block = block_at(group.x);
    let sequence = sequence_at(group.y);
    let team = thread / TEAM_THREADS;
    let member = thread % TEAM_THREADS;

    var loaded = load_step(block, sequence, thread, 0u);
    // A team past the end of the block repeats its last row, and stores nothing.
    var state = load_state(sequence, block.first_row + min(team, block.rows - 1u), member);
    for (var first_token = 0u; first_token < args.window.tokens; first_token += STEP_TOKENS) {
        stage_step(loaded, thread);
        let gates = loaded.gates;
        workgroupBarrier();
        loaded = load_step(block, sequence, thread, first_token + STEP_TOKENS);
        stage_factors(gates, block.group, thread, width);
        workgroupBarrier();
        for (var token = 0u; token < min(STEP_TOKENS, args.window.tokens - first_token); token++) {
            let own = shares_of(token, member);
            let at = token * BLOCK_M + team;
            let output = advance(&state, own.k, own.q, staged_v[at], staged_factors[token], thread, width);
            if member == 0u {
                staged_y[at] = output;
            }
        }
        workgroupBarrier();
        store_step(block, sequence, thread, first_token);
    }
    if team < block.rows {
        store_state(state, sequence, block.first_row + team, member);
    }
}

// Loads past the end of the step or of the tokens fetch other tokens, and are never used.
fn load_step(block: Block, sequence: Sequence, thread: u32, first_token: u32) -> Loaded {
    var loaded: Loaded;
    for (var load = 0u; load < LINE_LOADS; load++) { // unroll
        let item = load * THREADS + thread;
        let token = first_token + item / LINE;
        let vector = item % LINE / TEAM_THREADS;
        loaded.k_and_q[load] = load_k_and_q(sequence, token, block.group, vector, item % TEAM_THREADS);
    }
    for (var load = 0u; load < V_LOADS; load++) { // unroll
        let item = load * THREADS + thread;
        let row = block.first_row + min(item % BLOCK_M, block.rows - 1u);
        loaded.v[load] = v[token_start(args.v, sequence, first_token + item / BLOCK_M) + row];
    }
    for (var i = 0u; i < TEAM_TOKENS; i++) { // unroll
        loaded.gates[i] = load_gates(sequence, first_token + i * TEAMS + thread / TEAM_THREADS, block.group);
    }
    return loaded;
}

fn stage_step(loaded: Loaded, thread: u32) {
    for (var load = 0u; load < LINE_LOADS; load++) { // unroll
        let item = load * THREADS + thread;
        if item < STEP_TOKENS * LINE {
            k_lines[item] = loaded.k_and_q[load][0];
            q_lines[item] = loaded.k_and_q[load][1];
        }
    }
    for (var load = 0u; load < V_LOADS; load++) { // unroll
        let item = load * THREADS + thread;
        if item < STEP_TOKENS * BLOCK_M {
            staged_v[item] = loaded.v[load];
        }
    }
}

fn stage_factors(gates: array<vec2<f32>, TEAM_TOKENS>, head: u32, thread: u32, width: u32) {
    for (var i = 0u; i < TEAM_TOKENS; i++) { // unroll
        let token = i * TEAMS + thread / TEAM_THREADS;
        let own = shares_of(min(token, STEP_TOKENS - 1u), thread % TEAM_THREADS);
        let factors = factors_of(own.k, own.q, gates[i], head, thread, width);
        if token < STEP_TOKENS && thread % TEAM_THREADS == 0u {
            staged_factors[token] = factors;
        }
    }
}

fn shares_of(token: u32, member: u32) -> Shares {
    var own: Shares;
    for (var vector = 0u; vector < VECTORS; vector++) { // unroll
        own.k[vector] = k_lines[token * LINE + vector * TEAM_THREADS + member];
        own.q[vector] = q_lines[token * LINE + vector * TEAM_THREADS + member];
    }
    return own;
}

fn store_step(block: Block, sequence: Sequence, thread: u32, first_token: u32) {
    for (var i = 0u; i < V_LOADS; i++) { // unroll
        let item = i * THREADS + thread;
        if item < STEP_TOKENS * BLOCK_M && item % BLOCK_M < block.rows {
            store_output(sequence, first_token + item / BLOCK_M, block.first_row + item % BLOCK_M, staged_y[item]);
        }
    }
}
