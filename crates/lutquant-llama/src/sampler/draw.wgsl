// Draws from the tokens that the filters keep, by the Gumbel-max trick: the highest of `logit + temperature * noise`.

// import lutquant-llama/gpu/common: Batch
// import lutquant-llama/sampler/candidates: Candidate, DAMAGED, NOBODY, PER_THREAD, THREADS, VOCABULARY
// import lutquant-llama/sampler/candidates: best_of_workgroup, better, token_at
// import lutquant-llama/sampler/search: Filters, Record, Round, key_of, search_so_far
// import lutquant-llama/sampler/winners: best_of_parts

@group(0) @binding(0) var<uniform> args: Round;
@group(0) @binding(1) var<uniform> filters: Filters;
@group(0) @binding(2) var<storage, read> logits: array<f32>;
@group(0) @binding(3) var<storage, read> winners: array<Candidate>;
@group(0) @binding(4) var<storage, read_write> records: array<Record>;
@group(0) @binding(5) var<uniform> batch: Batch;
@group(0) @binding(6) var<storage, read_write> drawn: array<Candidate>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) part: vec3u, @builtin(local_invocation_index) thread: u32) {
    let peak = best_of_parts(thread);
    let least = search_so_far(thread).least;
    // The noise depends on the position that is drawn for, however the tokens before it were cut into batches.
    let key = hash(hash(filters.seed.x, filters.seed.y), batch.position + batch.count);

    var own = NOBODY;
    for (var i = 0u; i < PER_THREAD; i++) { // unroll
        let token = token_at(part.x, thread, i);
        let logit = logits[min(token, VOCABULARY - 1u)];
        let below = logit - peak.score;
        if token < VOCABULARY && key_of(logit) >= least && below >= filters.log_min_p {
            let noise = gumbel(hash(key, token));
            own = better(own, Candidate(below + filters.temperature * noise, token, 1.0));
        }
    }
    if peak.token == DAMAGED.token {
        own = DAMAGED;
    }
    let best = best_of_workgroup(own, thread);
    if thread == 0u {
        drawn[part.x] = best;
    }
}

fn hash(key: u32, counter: u32) -> u32 {
    return scramble(scramble(counter + 0x9E3779B9u) + scramble(~key));
}

// The finaliser of Austin Appleby's MurmurHash3.
fn scramble(word: u32) -> u32 {
    let first = (word ^ (word >> 16u)) * 0x85EBCA6Bu;
    let second = (first ^ (first >> 13u)) * 0xC2B2AE35u;
    return second ^ (second >> 16u);
}

// -ln(-ln(1 - u)). The winning noise has a tiny u, where a GPU's logarithm of 1 - u is far too coarse.
fn gumbel(bits: u32) -> f32 {
    let u = min((f32(bits) + 0.5) / 4294967296.0, 0.9999999);
    return -log(select(-log(1.0 - u), u * (1.0 + u * (0.5 + u / 3.0)), u < 0.01));
}
