// Makes the winning token the whole of the next batch, so that the host can submit that before it knows the token.

// import lutquant-llama/gpu/common: Batch
// import lutquant-llama/sampler/candidates: Candidate, THREADS
// import lutquant-llama/sampler/winners: best_of_parts

@group(0) @binding(0) var<storage, read_write> batch: Batch;
@group(0) @binding(1) var<storage, read> winners: array<Candidate>;
@group(0) @binding(2) var<storage, read_write> tokens: array<u32>;
// The records of search.wgsl, which the next token needs empty.
@group(0) @binding(3) var<storage, read_write> spent: array<u32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32) {
    for (var word = thread; word < arrayLength(&spent); word += THREADS) {
        spent[word] = 0u;
    }
    let best = best_of_parts(thread);
    if thread == 0u {
        tokens[0] = best.token;
        batch = Batch(batch.position + batch.count, 1u);
    }
}
