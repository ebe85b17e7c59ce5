// One round of search.wgsl: adds up the weight of each value of the next digit.

// import lutquant-llama/sampler/candidates: Candidate, PER_THREAD, THREADS, VOCABULARY, token_at
// import lutquant-llama/sampler/search: Filters, Record, Round, is_top_p, key_of, search_so_far, shift_of
// import lutquant-llama/sampler/winners: best_of_parts

@group(0) @binding(0) var<uniform> args: Round;
@group(0) @binding(1) var<uniform> filters: Filters;
@group(0) @binding(2) var<storage, read> logits: array<f32>;
@group(0) @binding(3) var<storage, read> winners: array<Candidate>;
@group(0) @binding(4) var<storage, read_write> records: array<Record>;

// The weight of a probability of 1. It leaves room for each token's rounding.
const CERTAIN = 2147483648.0;

var<workgroup> own_bins: array<atomic<u32>, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) part: vec3u, @builtin(local_invocation_index) thread: u32) {
    atomicStore(&own_bins[thread], 0u);
    let peak = best_of_parts(thread);
    let search = search_so_far(thread);
    let shift = shift_of(args.index);
    for (var i = 0u; i < PER_THREAD; i++) { // unroll
        let token = token_at(part.x, thread, i);
        let logit = logits[min(token, VOCABULARY - 1u)];
        let key = key_of(logit);
        let probability = exp(max(logit - peak.score, -80.0)) / peak.mass;
        let weight = select(1u, u32(probability * CERTAIN + 0.5), is_top_p(args.index));
        let has_prefix = ((key ^ search.prefix) >> shift) < THREADS;
        if token < VOCABULARY && key >= search.least && has_prefix && weight > 0u {
            atomicAdd(&own_bins[(key >> shift) % THREADS], weight);
        }
    }
    workgroupBarrier();

    let weight = atomicLoad(&own_bins[thread]);
    if weight > 0u {
        atomicAdd(&records[args.index].bins[thread], weight);
    }
    if part.x == 0u && thread == 0u {
        records[args.index].search = search;
    }
}
