// The gated delta rule, for one *row*: one number of v and y, with HEAD_SIZE numbers of state.
//
//     q, k  = q / max(|q|, epsilon), k / max(|k|, epsilon)
//     state = state * exp(a * softplus(alpha + dt_bias))
//     state = state + k * sigmoid(beta) * (v - state · k)
//     y     = state · q / sqrt(HEAD_SIZE)
//
// A *team* of TEAM_THREADS threads shares a row, and a workgroup takes a block of rows of one value head. q and k stay
// as they are given: their norms become factors. And y follows from the *old* state's dot products with k and q, so a
// token takes one sum over the team.

// import common/decay: decay_of, softplus
// import common/row_blocks: GROUP_ROWS, constants_of
// import common/sequences: Sequence, Strided, Window, token_start
// import common/sigmoid: sigmoid
// slot kernel: TEAM_THREADS, THREADS, alpha, args, beta, k, q, states
// slot subgroups (common/subgroups or common/no_subgroups): shuffle_xor
const KEY_HEADS = 16u; // param
const HEAD_SIZE = GROUP_ROWS;
const VECTORS = (HEAD_SIZE + 4u * TEAM_THREADS - 1u) / (4u * TEAM_THREADS);

const_assert countOneBits(TEAM_THREADS) == 1u;

struct DeltaNetArgs {
    window: Window,
    v: Strided,
    q: Strided,
    k: Strided,
    alpha: Strided,
    beta: Strided,
    epsilon: f32,
    padding: u32,
}

var<workgroup> team_partials: array<vec2<f32>, THREADS>;

// A member's share of a row's state, of k or of q.
alias Share = array<vec4<f32>, VECTORS>;

// What all rows of a head have in common at one token.
struct Factors {
    decay: f32,
    // 1 / |k|, and that times sigmoid(beta).
    k_scale: f32,
    rate: f32,
    // 1 / |q| / sqrt(HEAD_SIZE), and that times k · q.
    q_scale: f32,
    overlap: f32,
}

// Every thread of the workgroup calls this. `gates` are alpha and beta.
fn factors_of(own_k: Share, own_q: Share, gates: vec2<f32>, head: u32, thread: u32, width: u32) -> Factors {
    let squares = team_sums(vec2(dot_shares(own_k, own_k), dot_shares(own_q, own_q)), thread, width);
    let k_dot_q = team_sums(vec2(dot_shares(own_k, own_q), 0.0), thread, width).x;
    let scales = vec2(1.0, inverseSqrt(f32(HEAD_SIZE))) / max(sqrt(squares), vec2(args.epsilon));
    let constants = constants_of(head);
    // a is kept finite, so that a softplus of zero gives no NaN.
    let log_decay = max(constants.x, -3e38) * softplus(gates.x + constants.y);
    return Factors(decay_of(vec4(log_decay)).x, scales.x, scales.x * sigmoid(gates.y), scales.y, scales.y * k_dot_q);
}

// Takes a row's state through one token, and returns its y. Every thread of the workgroup calls this.
fn advance(
    state: ptr<function, Share>, own_k: Share, own_q: Share, own_v: f32, factors: Factors, thread: u32, width: u32,
) -> f32 {
    let dots = team_sums(vec2(dot_shares(*state, own_k), dot_shares(*state, own_q)), thread, width) * factors.decay;
    let update = factors.rate * (own_v - dots.x * factors.k_scale);
    for (var vector = 0u; vector < VECTORS; vector++) { // unroll
        (*state)[vector] = fma(own_k[vector], vec4(update), (*state)[vector] * factors.decay);
    }
    return fma(update, factors.overlap, dots.y * factors.q_scale);
}

fn dot_shares(first: Share, second: Share) -> f32 {
    var sums = vec4(0.0);
    for (var vector = 0u; vector < VECTORS; vector++) { // unroll
        sums = fma(first[vector], second[vector], sums);
    }
    return (sums.x + sums.y) + (sums.z + sums.w);
}

// By shuffles as far as a subgroup reaches, and beyond that through workgroup memory. So it is right at any width.
fn team_sums(terms: vec2<f32>, thread: u32, width: u32) -> vec2<f32> {
    var sums = terms;
    for (var level = 0u; level < countTrailingZeros(TEAM_THREADS); level++) { // unroll
        if (1u << level) < width {
            sums += vec2(shuffle_xor(sums.x, 1u << level), shuffle_xor(sums.y, 1u << level));
        }
    }
    // For a team of one, DXC would take the width to be 0, and refuse the loop as endless.
    if TEAM_THREADS > 1u && width < TEAM_THREADS {
        workgroupBarrier();
        team_partials[thread] = sums;
        workgroupBarrier();
        sums = vec2(0.0);
        for (var member = 0u; member < TEAM_THREADS; member += width) {
            sums += team_partials[thread / TEAM_THREADS * TEAM_THREADS + member];
        }
    }
    return sums;
}

// Loads and stores. Neighbouring members hold neighbouring elements, so that these coalesce at any offset.

fn element_of(vector: u32, component: u32, member: u32) -> u32 {
    return (4u * vector + component) * TEAM_THREADS + member;
}

fn is_element(element: u32) -> bool {
    return 4u * VECTORS * TEAM_THREADS == HEAD_SIZE || element < HEAD_SIZE;
}

// One vector of a member's share of k, and of q.
fn load_k_and_q(sequence: Sequence, token: u32, head: u32, vector: u32, member: u32) -> mat2x4<f32> {
    let k_start = token_start(args.k, sequence, token) + head % KEY_HEADS * HEAD_SIZE;
    let q_start = token_start(args.q, sequence, token) + head % KEY_HEADS * HEAD_SIZE;
    var own_k: vec4<f32>;
    var own_q: vec4<f32>;
    for (var component = 0u; component < 4u; component++) { // unroll
        let element = element_of(vector, component, member);
        if is_element(element) {
            own_k[component] = k[k_start + element];
            own_q[component] = q[q_start + element];
        }
    }
    return mat2x4(own_k, own_q);
}

fn load_gates(sequence: Sequence, token: u32, head: u32) -> vec2<f32> {
    let starts = vec2(token_start(args.alpha, sequence, token), token_start(args.beta, sequence, token));
    return vec2(alpha[starts.x + head], beta[starts.y + head]);
}

fn load_state(sequence: Sequence, row: u32, member: u32) -> Share {
    var state: Share;
    for (var vector = 0u; vector < VECTORS; vector++) { // unroll
        for (var component = 0u; component < 4u; component++) { // unroll
            let element = element_of(vector, component, member);
            if is_element(element) {
                state[vector][component] = states[sequence.state_start + row * HEAD_SIZE + element];
            }
        }
    }
    return state;
}

fn store_state(state: Share, sequence: Sequence, row: u32, member: u32) {
    for (var vector = 0u; vector < VECTORS; vector++) { // unroll
        for (var component = 0u; component < 4u; component++) { // unroll
            let element = element_of(vector, component, member);
            if sequence.is_in_range && is_element(element) {
                states[sequence.state_start + row * HEAD_SIZE + element] = state[vector][component];
            }
        }
    }
}
