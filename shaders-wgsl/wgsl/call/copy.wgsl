// Copies columns into or out of the workspace: in order, gathered by ids, or scattered by them. It can widen f16 to
// f32, and pad with zeros. Workgroups along y take a column each, and those along x share it.

// import lutquant-block/half: low_half
const THREADS = 128u; // param

const IN_ORDER = 0u;
const GATHER = 1u;
const SCATTER = 2u;

struct CopyArgs {
    // Where the first column starts, and the stride, both in elements.
    ids: vec2<u32>,
    source: vec2<u32>,
    destination: vec2<u32>,
    order: u32,
    source_is_f16: u32,
    // The elements of a column.
    source_length: u32,
    destination_length: u32,
    // Ids below `id_count` are in range. This dispatch has bound `bound_ids` of their columns, from `first_id` on.
    id_count: u32,
    first_id: u32,
    bound_ids: u32,
    padding: u32,
}

@group(0) @binding(0) var<uniform> args: CopyArgs;
@group(0) @binding(1) var<storage, read> ids: array<u32>;
@group(0) @binding(2) var<storage, read> source: array<u32>;
@group(0) @binding(3) var<storage, read_write> destination: array<u32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) thread: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
    var source_column = thread.y;
    var destination_column = thread.y;
    var source_length = args.source_length;
    if args.order != IN_ORDER {
        let id = ids[args.ids.x + thread.y * args.ids.y];
        if args.order == GATHER && id >= args.id_count {
            source_length = 0u;
        } else if id - args.first_id >= args.bound_ids {
            return;
        }
        source_column = select(source_column, id - args.first_id, args.order == GATHER);
        destination_column = select(destination_column, id - args.first_id, args.order == SCATTER);
    }
    for (var index = thread.x; index < args.destination_length; index += groups.x * THREADS) {
        var word = 0u;
        if index < source_length {
            word = read_source(args.source.x + source_column * args.source.y + index);
        }
        destination[args.destination.x + destination_column * args.destination.y + index] = word;
    }
}

// No arithmetic touches a 32-bit element, so ids and NaNs keep their bits.
fn read_source(at: u32) -> u32 {
    let word = source[at >> args.source_is_f16];
    return select(word, bitcast<u32>(low_half(word >> (16u * (at % 2u)))), args.source_is_f16 != 0u);
}
