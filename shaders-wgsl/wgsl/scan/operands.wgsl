// The scan's shape and arithmetic, in the Mamba papers' terms:
//
//     delta = softplus(dt + dt_bias)    dt_x = delta * x    dA = delta * A
//     state = state * exp(dA) + B * dt_x
//     y     = (C · state + D * x) * silu(gate)
//
// A *row* is one number of x and y, with STATE_SIZE numbers of state. The rows of a group share B and C.

// import common/row_blocks: constants_of
// import common/sequences: Sequence, Strided, Window, token_start
// import common/sigmoid: silu
// slot kernel: a, args, dt, x, y
const STATE_SIZE = 128u; // param
const HEAD_SIZE = 64u; // param: the rows that share dt and A
const A_PER_ELEMENT = false; // param: whether each number of the state has its own A, as in Mamba-1
const HAS_DT_BIAS = false; // param
const HAS_SKIP = false; // param: whether there is a D
const HAS_GATE = false; // param

struct ScanArgs {
    window: Window,
    x: Strided,
    dt: Strided,
    a: Strided,
    b: Strided,
    c: Strided,
    // WebGPU's default limits leave no binding for the gates. So they lie in that of dt, or else y holds them at first.
    gates: Strided,
    gates_are_in_y: u32,
    padding: u32,
}

// What an output takes besides C · state. It is loaded well ahead of its use.
struct Terms {
    x: f32,
    gate: f32,
}

// A is kept finite, so that a delta of zero gives a dA of zero and not NaN.
fn a_at(index: u32) -> f32 {
    return max(a[args.a.x + index], -3e38);
}

fn biased(value: f32, head: u32) -> f32 {
    if HAS_DT_BIAS {
        return value + constants_of(head).x;
    }
    return value;
}

fn load_terms(sequence: Sequence, token: u32, row: u32) -> Terms {
    var terms: Terms;
    if HAS_SKIP {
        terms.x = x[token_start(args.x, sequence, token) + row];
    }
    if HAS_GATE && args.gates_are_in_y != 0u {
        terms.gate = y[token_start(args.window.y, sequence, token) + row];
    } else if HAS_GATE {
        terms.gate = dt[token_start(args.gates, sequence, token) + row];
    }
    return terms;
}

fn with_terms(c_dot_state: f32, terms: Terms, row: u32) -> f32 {
    var sum = c_dot_state;
    if HAS_SKIP {
        sum = fma(constants_of(row / HEAD_SIZE).y, terms.x, sum);
    }
    return select(sum, sum * silu(terms.gate), HAS_GATE);
}
