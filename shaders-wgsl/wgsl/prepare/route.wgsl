// Sorts a window's slots by expert, and cuts each expert's slots into jobs, as jobs_routed.wgsl reads them.
// Ids out of range form one more group. One workgroup does it all, THREADS experts at a time, so nothing has a capacity.
// The order within an expert varies from run to run, but no column's result depends on its place.

struct Routing {
    ids_start: u32,
    ids_stride: u32,
    slots: u32,
    // How many slots of its first token the window leaves out.
    skipped: u32,
    columns: u32,
    experts: u32,
    job_columns: u32,
    jobs: u32,
    routes_start: u32,
}

@group(0) @binding(0) var<uniform> routing: Routing;
@group(0) @binding(1) var<storage, read> ids: array<u32>;
@group(1) @binding(0) var<storage, read_write> workspace: array<u32>;

// First each expert's count, then the next free place among its slots.
var<workgroup> counters: array<atomic<u32>, THREADS>;
// Each expert's slots and jobs.
var<workgroup> sizes: array<vec2<u32>, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32) {
    // The slots and jobs of the experts so far.
    var done = vec2(0u);
    for (var first = 0u; first <= routing.experts; first += THREADS) {
        atomicStore(&counters[thread], 0u);
        workgroupBarrier();
        for (var column = thread; column < routing.columns; column += THREADS) {
            let expert = expert_of(column) - first;
            if expert < THREADS {
                atomicAdd(&counters[expert], 1u);
            }
        }
        workgroupBarrier();
        let count = atomicLoad(&counters[thread]);
        sizes[thread] = vec2(count, (count + routing.job_columns - 1u) / routing.job_columns);
        workgroupBarrier();

        var start = done;
        for (var other = 0u; other < min(THREADS, routing.experts + 1u - first); other++) {
            done += sizes[other];
            start = select(start, done, other < thread);
        }
        for (var taken = 0u; taken < count; taken += routing.job_columns) {
            let job = start.y + taken / routing.job_columns;
            write_job(job, first + thread, start.x + taken, min(routing.job_columns, count - taken));
        }
        atomicStore(&counters[thread], start.x);
        workgroupBarrier();
        for (var column = thread; column < routing.columns; column += THREADS) {
            let expert = expert_of(column) - first;
            if expert < THREADS {
                workspace[routing.routes_start + atomicAdd(&counters[expert], 1u)] = column;
            }
        }
        workgroupBarrier();
    }
    for (var job = done.y + thread; job < routing.jobs; job += THREADS) {
        write_job(job, 0u, 0u, 0u);
    }
}

fn expert_of(column: u32) -> u32 {
    let slot = routing.skipped + column;
    return min(ids[routing.ids_start + slot / routing.slots * routing.ids_stride + slot % routing.slots], routing.experts);
}

fn write_job(job: u32, expert: u32, first: u32, count: u32) {
    let at = routing.routes_start + routing.columns + 3u * job;
    workspace[at] = expert;
    workspace[at + 1u] = first;
    workspace[at + 2u] = count;
}
