// The lookup table as a `const` array. Only the benchmark uses it, to show what workgroup memory gains.

// import common/no_table: TableEntry
// WGSL allows an array constructor only 2047 elements, so the table comes in pages.
const PAGE_ENTRIES = 1u; // param
const TABLE_PAGES = array(array(TableEntry())); // param

fn look_up(index: u32) -> TableEntry {
    return TABLE_PAGES[index / PAGE_ENTRIES][index % PAGE_ENTRIES];
}
