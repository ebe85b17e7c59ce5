// The scan's shape and arithmetic, in the Mamba papers' terms:
//
//     delta = softplus(dt)    dt_x = delta * x    dA = delta * A
//     state = state * exp(dA) + B * dt_x
//     y     = C · state
//
// A *row* is one number of x and y, with STATE_SIZE numbers of state. A workgroup takes a block of up to BLOCK_M rows,
// all of one group.

// import common/sequences: Strided, Window
// slot kernel: BLOCK_M, a, args
const STATE_SIZE = 128u; // param
const HEAD_SIZE = 64u; // param: the rows that share dt and A
const GROUP_ROWS = 64u; // param: the rows that share B and C
const A_PER_ELEMENT = false; // param: whether each number of the state has its own A, as in Mamba-1
const EXACT_DECAY = true; // param: whether exp(dA) is as accurate as f32 near 1
const GROUP_BLOCKS = (GROUP_ROWS + BLOCK_M - 1u) / BLOCK_M;

struct ScanArgs {
    window: Window,
    x: Strided,
    dt: Strided,
    a: Strided,
    b: Strided,
    c: Strided,
}

struct Block {
    group: u32,
    first_row: u32,
    // The last block of a group may have fewer than BLOCK_M.
    rows: u32,
}

fn block_at(index: u32) -> Block {
    let block = args.window.first_block + index;
    let within = block % GROUP_BLOCKS * BLOCK_M;
    let group = block / GROUP_BLOCKS;
    return Block(group, group * GROUP_ROWS + within, min(BLOCK_M, GROUP_ROWS - within));
}

// A is kept finite, so that a delta of zero gives a dA of zero and not NaN.
fn a_at(index: u32) -> f32 {
    return max(a[args.a.x + index], -3e38);
}

// ln(1 + exp(v)) is max(v, 0) + ln(1 + e) with e = exp(-|v|). WGSL's `log` promises too little near 1, so ln(1 + e) is
// the series of 2 atanh(z), with z = e / (2 + e) <= 1/3.
fn softplus(v: f32) -> f32 {
    let e = exp(-min(abs(v), 110.0));
    let z = e / (2.0 + e);
    let zz = z * z;
    var series = 0.0;
    for (var term = 0u; term < 7u; term++) { // unroll
        series = series * zz + 2.0 / f32(13u - 2u * term);
    }
    return select(v, 0.0, v < 0.0) + z * series;
}

// exp(dA). An error near 1 adds up over all the tokens that the state remembers, so there it is a Taylor series.
fn decay_of(dA: vec4<f32>) -> vec4<f32> {
    let far = exp(clamp(dA, vec4(-110.0), vec4(88.0)));
    if !EXACT_DECAY {
        return far;
    }
    let near = 1.0 + dA * (1.0 + dA * (1.0 / 2.0 + dA * (1.0 / 6.0 + dA * (1.0 / 24.0))));
    return select(far, near, abs(dA) < vec4(1.0 / 16.0));
}
