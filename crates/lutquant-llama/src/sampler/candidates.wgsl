// The search for the token with the highest score. A workgroup takes one *part* of the vocabulary.

// import lutquant-llama/gpu/common: MASKED
const VOCABULARY = 32000u; // param
const PART_TOKENS = 2048u; // param
const THREADS = 256u;
const PER_THREAD = PART_TOKENS / THREADS;
const PARTS = (VOCABULARY + PART_TOKENS - 1u) / PART_TOKENS;

struct Candidate {
    score: f32,
    token: u32,
    // The sum of exp(score) over the tokens that it has beaten and itself, relative to its own.
    mass: f32,
}

const NOBODY = Candidate(MASKED, 0u, 0.0);
// It beats every token, and tells the host that a logit is infinite or NaN.
const DAMAGED = Candidate(-MASKED, 0xFFFFFFFFu, 1.0);

var<workgroup> candidates: array<Candidate, THREADS>;

// A thread's `i`-th token. It may lie beyond the vocabulary.
fn token_at(part: u32, thread: u32, i: u32) -> u32 {
    return part * PART_TOKENS + i * THREADS + thread;
}

// Of equal scores, the lower token wins.
fn better(a: Candidate, b: Candidate) -> Candidate {
    let ratio = exp(max(-abs(a.score - b.score), -80.0));
    if b.score > a.score || (b.score == a.score && b.token < a.token) {
        return Candidate(b.score, b.token, b.mass + ratio * a.mass);
    }
    return Candidate(a.score, a.token, a.mass + ratio * b.mass);
}

// All threads call this, and get the same answer.
fn best_of_workgroup(own: Candidate, thread: u32) -> Candidate {
    candidates[thread] = own;
    for (var level = 0u; level < 4u; level++) { // unroll
        const LEFT = THREADS >> (2u * level + 2u);
        workgroupBarrier();
        if thread < LEFT {
            let first = better(candidates[thread], candidates[thread + LEFT]);
            candidates[thread] = better(first, better(candidates[thread + 2u * LEFT], candidates[thread + 3u * LEFT]));
        }
    }
    return workgroupUniformLoad(&candidates[0]);
}
