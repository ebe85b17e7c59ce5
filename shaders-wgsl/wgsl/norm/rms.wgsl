// The RMS norm of each group of a column, with an optional gate:
//
//     v = x, times silu(gate) if that comes before
//     y = gains * v / sqrt(mean(v²) + epsilon), times silu(gate) if that comes after
//
// A *team* of TEAM_THREADS threads takes one group. It reads that once for the mean, and again only as far as it did
// not fit the registers. Workgroups along y take a column each.

// import common/sigmoid: silu
// import common/team_sum: team_sum

const NO_GATE = 0u;
const BEFORE = 1u;
const AFTER = 2u;

const GROUPS = 1u; // param
const GROUP_LENGTH = 4096u; // param
const GATE = NO_GATE; // param: one of the above
const TEAMS = 1u; // param
const TEAM_THREADS = 256u; // param
const HELD = 16u; // param: the numbers that a thread holds in registers
const THREADS = TEAMS * TEAM_THREADS;
const STEP_LENGTH = HELD * TEAM_THREADS;
const STEPS = (GROUP_LENGTH + STEP_LENGTH - 1u) / STEP_LENGTH;

struct NormArgs {
    // Where the first column starts, and the stride.
    x: vec2<u32>,
    gates: vec2<u32>,
    y: vec2<u32>,
    first_group: u32,
    // 0 if all groups have the same gains.
    gains_stride: u32,
    // If so, x is read from `y`.
    is_in_place: u32,
    epsilon: f32,
}

@group(0) @binding(0) var<uniform> args: NormArgs;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read> gates: array<f32>;
@group(0) @binding(3) var<storage, read> gains: array<f32>;
@group(0) @binding(4) var<storage, read_write> y: array<f32>;

// A thread's share of one step, TEAM_THREADS apart: y is `values * factors` over the root mean square of `values`.
struct Held {
    values: array<f32, HELD>,
    factors: array<f32, HELD>,
}

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) id: vec3<u32>) {
    let own_group = args.first_group + id.x * TEAMS + thread / TEAM_THREADS;
    // Teams past the last group repeat it, since all must reach the barriers.
    let group = min(own_group, GROUPS - 1u);
    let column = id.y;
    let member = thread % TEAM_THREADS;

    var held: Held;
    var squares = 0.0;
    // From the group's end to its start, so that the first step is the one left in registers.
    for (var step = STEPS; step > 0u; step--) {
        let first = (step - 1u) * STEP_LENGTH + member;
        held = load(column, group, first);
        for (var i = 0u; i < HELD; i++) { // unroll
            squares += select(0.0, held.values[i] * held.values[i], first + i * TEAM_THREADS < GROUP_LENGTH);
        }
    }
    let inverse_rms = inverseSqrt(team_sum(squares, thread) / f32(GROUP_LENGTH) + args.epsilon);

    let start = column_start(args.y, column) + group * GROUP_LENGTH;
    for (var step = 0u; step < STEPS; step++) {
        let first = step * STEP_LENGTH + member;
        if step > 0u {
            held = load(column, group, first);
        }
        for (var i = 0u; i < HELD; i++) { // unroll
            if own_group < GROUPS && first + i * TEAM_THREADS < GROUP_LENGTH {
                y[start + first + i * TEAM_THREADS] = held.values[i] * inverse_rms * held.factors[i];
            }
        }
    }
}

fn column_start(operand: vec2<u32>, column: u32) -> u32 {
    return operand.x + column * operand.y;
}

// Loads past the end of the group repeat its last number.
fn within_group(first: u32, i: u32) -> u32 {
    return min(first + i * TEAM_THREADS, GROUP_LENGTH - 1u);
}

fn load(column: u32, group: u32, first: u32) -> Held {
    var held: Held;
    let start = column_start(args.x, column) + group * GROUP_LENGTH;
    if args.is_in_place != 0u {
        for (var i = 0u; i < HELD; i++) { // unroll
            held.values[i] = y[start + within_group(first, i)];
        }
    } else {
        for (var i = 0u; i < HELD; i++) { // unroll
            held.values[i] = x[start + within_group(first, i)];
        }
    }
    for (var i = 0u; i < HELD; i++) { // unroll
        held.factors[i] = gains[group * args.gains_stride + within_group(first, i)];
        if GATE != NO_GATE {
            let gate = silu(gates[column_start(args.gates, column) + group * GROUP_LENGTH + within_group(first, i)]);
            held.values[i] *= select(1.0, gate, GATE == BEFORE);
            held.factors[i] *= select(1.0, gate, GATE == AFTER);
        }
    }
    return held;
}
