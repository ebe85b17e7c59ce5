// How e2m1/convert decodes a byte: by arithmetic, or by a table in workgroup memory. The benchmark compares these with
// a method of its own.

// slot kernel: compute_byte
const USES_TABLE = false; // param

// Each value has a memory bank to itself, so look-ups never conflict.
var<workgroup> values: array<u32, 16>;

fn set_up_method(thread: u32) {
    if USES_TABLE {
        if thread < 16u {
            values[thread] = compute_byte(thread);
        }
        workgroupBarrier();
    }
}

fn decode_byte(byte: u32) -> u32 {
    if USES_TABLE {
        return values[byte & 15u] | (values[byte >> 4u] << 16u);
    }
    return compute_byte(byte);
}
