// Stands in for common/table where there is no table to stage.

alias TableEntry = u32; // param
const TABLE_LOADS = 0u;

fn load_table(thread: u32) -> u32 {
    return 0u;
}

fn trace_of_table(share: u32) -> u32 {
    return 0u;
}

fn store_table(share: u32, thread: u32) {}
