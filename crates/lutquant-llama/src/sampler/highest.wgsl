// The first pass over the logits: the highest of each part.

// import lutquant-llama/sampler/candidates: Candidate, DAMAGED, NOBODY, PER_THREAD, THREADS, VOCABULARY
// import lutquant-llama/sampler/candidates: best_of_workgroup, better, token_at

// As bits, since fast math may assume that a float is finite.
@group(0) @binding(0) var<storage, read> logits: array<u32>;
@group(0) @binding(1) var<storage, read_write> winners: array<Candidate>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) part: vec3u, @builtin(local_invocation_index) thread: u32) {
    const EXPONENT = 0x7F800000u;
    var own = NOBODY;
    for (var i = 0u; i < PER_THREAD; i++) { // unroll
        let token = token_at(part.x, thread, i);
        let bits = logits[min(token, VOCABULARY - 1u)];
        if (bits & EXPONENT) == EXPONENT {
            own = DAMAGED;
        } else if token < VOCABULARY {
            own = better(own, Candidate(bitcast<f32>(bits), token, 1.0));
        }
    }
    let best = best_of_workgroup(own, thread);
    if thread == 0u {
        winners[part.x] = best;
    }
}
