// Finds out whether each subgroup is a run of consecutive threads, in the order of its lanes. WGSL does not promise
// that, and our kernels on subgroups rely on it.

enable subgroups;

const THREADS = 200u; // param

struct OrderArgs {
    // What `fault` is set to.
    mark: u32,
}

@group(0) @binding(0) var<uniform> args: OrderArgs;
@group(0) @binding(1) var<storage, read_write> fault: atomic<u32>;

@compute @workgroup_size(THREADS)
fn main(
    @builtin(local_invocation_index) thread: u32,
    @builtin(subgroup_invocation_id) lane: u32,
    @builtin(subgroup_size) width: u32,
) {
    let first = subgroupBroadcastFirst(thread);
    if lane != thread % width || first != thread - lane {
        atomicStore(&fault, args.mark);
    }
}
