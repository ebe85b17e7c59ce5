// Sums over *teams* of TEAM_THREADS consecutive threads, through workgroup memory, in the same order every run.

// slot kernel: TEAM_THREADS, THREADS
// First this many members of a team add up a share each, and then all members add up the shares.
const SHARES = 1u << (countTrailingZeros(TEAM_THREADS) / 2u);

const_assert countOneBits(TEAM_THREADS) == 1u && THREADS % TEAM_THREADS == 0u;

var<workgroup> terms: array<f32, THREADS>;
var<workgroup> shares: array<f32, THREADS / TEAM_THREADS * SHARES>;

// Every thread of the workgroup calls this, once.
fn team_sum(term: f32, thread: u32) -> f32 {
    let team = thread / TEAM_THREADS;
    let member = thread % TEAM_THREADS;
    terms[thread] = term;
    workgroupBarrier();
    if member < SHARES {
        var share = 0.0;
        for (var i = 0u; i < TEAM_THREADS / SHARES; i++) { // unroll
            share += terms[thread + i * SHARES];
        }
        shares[team * SHARES + member] = share;
    }
    workgroupBarrier();
    var sum = 0.0;
    for (var i = 0u; i < SHARES; i++) { // unroll
        sum += shares[team * SHARES + i];
    }
    return sum;
}
