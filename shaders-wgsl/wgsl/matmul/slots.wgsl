// The weighted sum over a token's slots within matmul/gemv, which saves a dispatch.
//
// The slots' inputs count as one long column, and a row's splits are shared out among the slots. Each thread reads the
// expert of its own slot, and weights its sums before the workgroup reduces them. The segment holds every expert.

// import common/tile: TILE_ROWS
// slot kernel: SPLIT_K, args, gates, ids, scale_and_bias
const SUMMED_SLOTS = 1u; // param
const SLOTS_HAVE_SCALES = false; // param
const SLOTS_HAVE_BIASES = false; // param
const SLOT_SPLITS = SPLIT_K / SUMMED_SLOTS;

// The first four splits of a slot add one bias each, which spares registers.
const_assert SPLIT_K % SUMMED_SLOTS == 0u && (SLOT_SPLITS >= 4u || !SLOTS_HAVE_BIASES);

struct Slot {
    has_expert: bool,
    // In its expert, or else in expert 0.
    tile: u32,
    weight: f32,
    bias: f32,
}

// `tile` counts within one matrix. The routing weights are bound as `gates`.
fn slot_of(token: u32, tile: u32, vector: u32, split: u32) -> Slot {
    let id = ids[args.ids_start + token * args.ids_stride + split / SLOT_SPLITS];
    let weight = gates[args.gates_start + token * args.gates_stride + split / SLOT_SPLITS];
    var slot = Slot(id < args.experts, select(0u, id * args.tiles, id < args.experts) + tile, weight, 0.0);
    if SLOTS_HAVE_BIASES {
        slot.bias = scale_and_bias[slot.tile * TILE_ROWS + 4u * vector + split % SLOT_SPLITS % 4u].y;
    }
    return slot;
}

// `sums` are those of the four rows from 4 * vector on.
fn weighted(sums: vec4<f32>, slot: Slot, vector: u32, split: u32) -> vec4<f32> {
    var values = sums;
    for (var row = 0u; row < 4u; row++) { // unroll
        if SLOTS_HAVE_SCALES {
            values[row] *= scale_and_bias[slot.tile * TILE_ROWS + 4u * vector + row].x;
        }
        if SLOTS_HAVE_BIASES {
            values[row] += select(0.0, slot.bias, split % SLOT_SPLITS == row);
        }
    }
    return select(vec4(0.0), values * slot.weight, slot.has_expert);
}
