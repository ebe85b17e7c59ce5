// A softmax in pieces, and what becomes of its result: sinks, gates, and the store.

// import common/sigmoid: sigmoid
// import lutquant-llama/attention/layout: HAS_GATES, HEADS, SINKS, VECTORS, query_start
// import lutquant-llama/attention/splits: split_count
// import lutquant-llama/gpu/common: MASKED
// slot kernel: attended, batch, constants, partials, qkv
const HAS_SINKS = false; // param

// Four numbers of a head's result, over some of the positions. Weights are powers of 2, relative to `highest`.
struct Partial {
    weighted: vec4f,
    highest: f32,
    total: f32,
}

const NO_POSITIONS = Partial(vec4(0.0), MASKED, 0.0);

// The weights of `scores` where the highest is `highest`: 0 for those that are masked, and NaN for a NaN.
fn weigh(scores: vec4f, highest: vec4f) -> vec4f {
    let below = scores - highest;
    return select(exp2(below), vec4(0.0), (below < vec4(-120.0)) | (scores <= vec4(MASKED)));
}

fn join(a: Partial, b: Partial) -> Partial {
    let highest = max(a.highest, b.highest);
    let weights = weigh(vec2(a.highest, b.highest).xyxy, vec4(highest));
    return Partial(weights.x * a.weighted + weights.y * b.weighted, highest, dot(weights.xy, vec2(a.total, b.total)));
}

// A head has its vectors in `partials`, and then one for its highest score and its total.
fn partial_start(split: u32, token: u32, head: u32) -> u32 {
    return ((split * batch.count + token) * HEADS + head) * (VECTORS + 1u);
}

// Leaves a split's part for merge.wgsl, unless it is the only one.
fn store_partial(partial: Partial, split: u32, token: u32, head: u32, vector: u32) {
    if split_count() == 1u {
        store_result(partial, token, head, vector);
        return;
    }
    let start = partial_start(split, token, head);
    partials[start + vector] = partial.weighted;
    if vector == 0u {
        partials[start + VECTORS] = vec4(partial.highest, partial.total, 0.0, 0.0);
    }
}

fn store_result(partial: Partial, token: u32, head: u32, vector: u32) {
    var whole = partial;
    if HAS_SINKS {
        whole = join(whole, Partial(vec4(0.0), constants[SINKS + head].x, 1.0));
    }
    var result = whole.weighted / whole.total;
    if HAS_GATES {
        let gates = qkv[query_start(token, head) + VECTORS + vector];
        result *= vec4(sigmoid(gates.x), sigmoid(gates.y), sigmoid(gates.z), sigmoid(gates.w));
    }
    attended[(token * HEADS + head) * VECTORS + vector] = result;
}
