// The best of the candidates that the parts have left in `winners`.

// import lutquant-llama/sampler/candidates: Candidate, NOBODY, PARTS, THREADS, best_of_workgroup, better
// slot kernel: winners

// All threads call this, and get the same answer.
fn best_of_parts(thread: u32) -> Candidate {
    var own = NOBODY;
    for (var part = thread; part < PARTS; part += THREADS) {
        own = better(own, winners[part]);
    }
    return best_of_workgroup(own, thread);
}
