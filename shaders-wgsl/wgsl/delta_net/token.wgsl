// Gated DeltaNet for one token, which is bound by moving the state. delta_net/rule has the formulas.
//
// Each team reads its inputs straight from storage, and works out the token's factors for itself. It takes more tokens
// too, one after another.

// import common/row_blocks: HEAD_PAIRS, block_at
// import common/sequences: sequence_at, store_output, token_start
// import delta_net/rule: DeltaNetArgs, Share, VECTORS, advance, factors_of
// import delta_net/rule: load_gates, load_k_and_q, load_state, store_state
const TEAMS = 8u; // param
const TEAM_THREADS = 32u; // param: a power of two
const THREADS = TEAMS * TEAM_THREADS;
const BLOCK_M = TEAMS;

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
    let member = thread % TEAM_THREADS;
    // A team past the end of the block repeats its last row, and stores nothing.
    let has_row = thread / TEAM_THREADS < block.rows;
    let row = block.first_row + min(thread / TEAM_THREADS, block.rows - 1u);

    var state = load_state(sequence, row, member);
    for (var token = 0u; token < args.window.tokens; token++) {
        var own_k: Share;
        var own_q: Share;
        for (var vector = 0u; vector < VECTORS; vector++) { // unroll
            let both = load_k_and_q(sequence, token, block.group, vector, member);
            own_k[vector] = both[0];
            own_q[vector] = both[1];
        }
        let own_v = v[token_start(args.v, sequence, token) + row];
        let factors = factors_of(own_k, own_q, load_gates(sequence, token, block.group), block.group, thread, width);
        let output = advance(&state, own_k, own_q, own_v, factors, thread, width);
        if has_row && member == 0u {
            store_output(sequence, token, row, output);
        }
    }
    if has_row {
        store_state(state, sequence, row, member);
    }
}
