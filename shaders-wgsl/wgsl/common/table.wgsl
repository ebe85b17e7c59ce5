// The format's lookup table, in workgroup memory. Each entry has COPIES side by side, and neighbouring threads
// read different ones, which spreads them over the memory banks.

@group(0) @binding(2) var<storage, read> table_source: array<Entry>;

var<workgroup> table: array<array<Entry, COPIES>, ENTRIES>;
var<private> table_copy: u32;

alias TableShare = array<Entry, TABLE_LOADS>;

const_assert TABLE_LOADS * THREADS >= ENTRIES && countOneBits(COPIES) == 1u;

fn load_table(thread: u32) -> TableShare {
    var share: TableShare;
    for (var load = 0u; load < TABLE_LOADS; load++) { // unroll
        share[load] = table_source[min(load * THREADS + thread, ENTRIES - 1u)];
    }
    return share;
}

fn store_table(share: TableShare, thread: u32) {
    table_copy = thread % COPIES;
    // Threads whose entries start in the same bank begin with different copies.
    let first_copy = thread * COPIES * ENTRY_WORDS / 32u % COPIES;
    for (var load = 0u; load < TABLE_LOADS; load++) { // unroll
        let entry = load * THREADS + thread;
        if entry < ENTRIES {
            for (var copy = 0u; copy < COPIES; copy++) { // unroll
                table[entry][first_copy ^ copy] = share[load];
            }
        }
    }
}

// Every thread calls this, or its two halves, and passes a barrier before its first look-up.
// Any workgroup size fills any table.
fn stage_table(thread: u32) {
    store_table(load_table(thread), thread);
}

fn look_up(index: u32) -> Entry {
    return table[index][table_copy];
}
