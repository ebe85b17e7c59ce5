// The format's lookup table, in workgroup memory. Each entry has TABLE_COPIES side by side, and neighbouring threads
// read different copies, which spreads them over the memory banks.

// slot kernel: THREADS, table_source
const TABLE_ENTRIES = 256u; // param
const TABLE_COPIES = 1u; // param: a power of two
const ENTRY_WORDS = 1u; // param: 1 or 2
alias TableEntry = u32; // param: of ENTRY_WORDS words
const TABLE_LOADS = (TABLE_ENTRIES + THREADS - 1u) / THREADS;

const_assert countOneBits(TABLE_COPIES) == 1u;

var<workgroup> table: array<array<TableEntry, TABLE_COPIES>, TABLE_ENTRIES>;
var<private> own_copy: u32;

// The entries that one thread stages.
alias TableShare = array<TableEntry, TABLE_LOADS>;

// Every thread calls this and `store_table`, and passes a barrier before its first look-up. They are apart so that a
// kernel can start other loads in between.
fn load_table(thread: u32) -> TableShare {
    var share: TableShare;
    for (var load = 0u; load < TABLE_LOADS; load++) { // unroll
        share[load] = table_source[min(load * THREADS + thread, TABLE_ENTRIES - 1u)];
    }
    return share;
}

// A word that depends on the loads, so that whatever uses it waits for them.
fn trace_of_table(share: TableShare) -> u32 {
    var trace = 0u;
    for (var load = 0u; load < TABLE_LOADS; load++) { // unroll
        trace |= vec2(share[load]).x;
    }
    return trace;
}

fn store_table(share: TableShare, thread: u32) {
    own_copy = thread % TABLE_COPIES;
    // Threads whose entries start in the same bank begin with different copies.
    let first_copy = thread * TABLE_COPIES * ENTRY_WORDS / 32u % TABLE_COPIES;
    for (var load = 0u; load < TABLE_LOADS; load++) { // unroll
        let entry = load * THREADS + thread;
        if entry < TABLE_ENTRIES {
            for (var copy = 0u; copy < TABLE_COPIES; copy++) { // unroll
                table[entry][first_copy ^ copy] = share[load];
            }
        }
    }
}

fn look_up(index: u32) -> TableEntry {
    return table[index][own_copy];
}
