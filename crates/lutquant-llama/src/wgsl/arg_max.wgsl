// Picks the token with the highest logit, the first of them in a tie, and makes it the whole of the next batch.

// import lutquant-llama/wgsl/common: Batch, MASKED
const VOCABULARY = 32000u; // param

@group(0) @binding(0) var<storage, read_write> batch: Batch;
@group(0) @binding(1) var<storage, read> logits: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> tokens: array<u32>;

const THREADS = 256u;
const VECTORS = (VOCABULARY + 3u) / 4u;

struct Candidate {
    logit: f32,
    token: u32,
}

var<workgroup> candidates: array<Candidate, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32) {
    var highest = vec4(MASKED);
    var picks = vec4(0u);
    for (var first = 0u; first < VECTORS; first += THREADS) {
        let four = logits[min(first + thread, VECTORS - 1u)];
        let ids = 4u * (first + thread) + vec4(0u, 1u, 2u, 3u);
        let is_higher = (four > highest) & (ids < vec4(VOCABULARY));
        highest = select(highest, four, is_higher);
        picks = select(picks, ids, is_higher);
    }
    var best = Candidate(highest.x, picks.x);
    for (var i = 1u; i < 4u; i++) {
        best = better(best, Candidate(highest[i], picks[i]));
    }

    candidates[thread] = best;
    for (var distance = 1u; distance < THREADS; distance *= 2u) {
        workgroupBarrier();
        if thread % (2u * distance) == 0u {
            candidates[thread] = better(candidates[thread], candidates[thread + distance]);
        }
    }
    if thread == 0u {
        tokens[0] = candidates[0].token;
        batch = Batch(batch.position + batch.count, 1u);
    }
}

fn better(a: Candidate, b: Candidate) -> Candidate {
    if b.logit > a.logit || (b.logit == a.logit && b.token < a.token) {
        return b;
    }
    return a;
}
