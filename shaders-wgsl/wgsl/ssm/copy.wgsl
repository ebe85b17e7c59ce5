// Copies columns, one for each workgroup along y. Ids may choose the columns on either side.

const IN_ORDER = 0u;
const GATHER = 1u;

struct Copy {
    // IN_ORDER, GATHER, or else scatter.
    order: u32,
    length: u32,
    // The side that ids choose from has `slots` columns, of which this dispatch reaches `bound_slots`.
    slots: u32,
    first_slot: u32,
    bound_slots: u32,
    // The start and the stride of each.
    ids: vec2<u32>,
    source: vec2<u32>,
    destination: vec2<u32>,
}

@group(0) @binding(0) var<uniform> copy: Copy;
@group(0) @binding(1) var<storage> ids: array<u32>;
@group(0) @binding(2) var<storage> source: array<u32>;
@group(0) @binding(3) var<storage, read_write> destination: array<u32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) thread: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
    var source_column = thread.y;
    var destination_column = thread.y;
    var is_zeros = false;
    if copy.order != IN_ORDER {
        let id = ids[copy.ids.x + thread.y * copy.ids.y];
        is_zeros = copy.order == GATHER && id >= copy.slots;
        if id - copy.first_slot >= copy.bound_slots && !is_zeros {
            return;
        }
        if copy.order == GATHER {
            source_column = id - copy.first_slot;
        } else {
            destination_column = id - copy.first_slot;
        }
    }
    for (var word = thread.x; word < copy.length; word += groups.x * THREADS) {
        var value = 0u;
        if !is_zeros {
            value = source[copy.source.x + source_column * copy.source.y + word];
        }
        destination[copy.destination.x + destination_column * copy.destination.y + word] = value;
    }
}
