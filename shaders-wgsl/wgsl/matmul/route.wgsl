// Sorts a window's slots by expert, and cuts each expert's slots into jobs for matmul/jobs. Ids out of range count as
// one more expert. `routes` gets the sorted slots, and then three words for each job.
//
// One workgroup does it all, THREADS experts at a time, so there may be any number of them. The order within an expert
// varies from run to run, but no column's result depends on it.

const THREADS = 256u;

struct RouteArgs {
    ids_start: u32,
    ids_stride: u32,
    // The slots of a token, and how many of its first token's the window leaves out.
    slots: u32,
    skipped: u32,
    // The slots of the whole window.
    columns: u32,
    experts: u32,
    block_n: u32,
    // The workgroups that the matmul is given. Those beyond the last job get an empty one.
    jobs: u32,
}

@group(0) @binding(0) var<uniform> args: RouteArgs;
@group(0) @binding(1) var<storage, read> ids: array<u32>;
@group(0) @binding(2) var<storage, read_write> routes: array<u32>;

// For each expert: first the count of its slots, and then where the next of them goes.
var<workgroup> counters: array<atomic<u32>, THREADS>;
// For each expert: how many slots and jobs it has.
var<workgroup> sizes: array<vec2<u32>, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32) {
    // The slots and jobs of the experts so far.
    var done = vec2(0u);
    for (var first = 0u; first <= args.experts; first += THREADS) {
        atomicStore(&counters[thread], 0u);
        workgroupBarrier();
        for (var column = thread; column < args.columns; column += THREADS) {
            let expert = expert_of(column) - first;
            if expert < THREADS {
                atomicAdd(&counters[expert], 1u);
            }
        }
        workgroupBarrier();
        let count = atomicLoad(&counters[thread]);
        sizes[thread] = vec2(count, (count + args.block_n - 1u) / args.block_n);
        workgroupBarrier();

        var start = done;
        for (var other = 0u; other < min(THREADS, args.experts + 1u - first); other++) {
            done += sizes[other];
            start = select(start, done, other < thread);
        }
        for (var taken = 0u; taken < count; taken += args.block_n) {
            let job = start.y + taken / args.block_n;
            write_job(job, first + thread, start.x + taken, min(args.block_n, count - taken));
        }
        atomicStore(&counters[thread], start.x);
        workgroupBarrier();
        for (var column = thread; column < args.columns; column += THREADS) {
            let expert = expert_of(column) - first;
            if expert < THREADS {
                routes[atomicAdd(&counters[expert], 1u)] = column;
            }
        }
        workgroupBarrier();
    }
    for (var job = done.y + thread; job < args.jobs; job += THREADS) {
        write_job(job, 0u, 0u, 0u);
    }
}

fn expert_of(column: u32) -> u32 {
    let slot = args.skipped + column;
    return min(ids[args.ids_start + slot / args.slots * args.ids_stride + slot % args.slots], args.experts);
}

fn write_job(job: u32, expert: u32, first: u32, count: u32) {
    let at = args.columns + 3u * job;
    routes[at] = expert;
    routes[at + 1u] = first;
    routes[at + 2u] = count;
}
