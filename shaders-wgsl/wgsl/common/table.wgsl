// The format's lookup table, in workgroup memory. Each entry has COPIES side by side, and neighbouring threads
// read different ones, which spreads them over the memory banks.

@group(0) @binding(2) var<storage, read> table_source: array<Entry>;

const TABLE_SLOTS = ENTRIES * COPIES;

var<workgroup> table: array<Entry, TABLE_SLOTS>;
var<private> table_copy: u32;

// Every thread calls this, and passes a barrier before its first look-up. Any workgroup size fills any table.
fn stage_table(thread: u32) {
    table_copy = thread % COPIES;
    for (var first = 0u; first < TABLE_SLOTS; first += THREADS) {
        let slot = first + thread;
        let entry = table_source[min(slot / COPIES, ENTRIES - 1u)];
        if slot < TABLE_SLOTS {
            table[slot] = entry;
        }
    }
}

fn look_up(index: u32) -> Entry {
    return table[index * COPIES + table_copy];
}
