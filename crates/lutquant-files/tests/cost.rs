//! What opening a file allocates. This is a binary of its own because it replaces the allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::{Seek, SeekFrom, Write};

use lutquant_files::write::GgufWriter;
use lutquant_files::{ElementType, Model, Text};
use tempfile::NamedTempFile;

struct Counting;

thread_local!(static ALLOCATED: Cell<usize> = const { Cell::new(0) });

// SAFETY: every call goes unchanged to the system's allocator, and counting does not allocate.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn allocated_by<T>(work: impl FnOnce() -> T) -> (T, usize) {
    let before = ALLOCATED.get();
    (work(), ALLOCATED.get() - before)
}

/// A header, then a hole of `rows` rows of 32 MXFP4 weights, whose very last byte is 7.
fn sparse_file(header: Vec<u8>, rows: u64) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(&header).unwrap();
    file.seek(SeekFrom::Current(17 * rows as i64 - 1)).unwrap();
    file.write_all(&[7]).unwrap();
    file
}

fn gguf_header(rows: u64) -> Vec<u8> {
    GgufWriter::new().tensor("x", ElementType::MXFP4, &[rows, 32]).write_header(Vec::new()).unwrap().into_inner()
}

fn safetensors_header(rows: u64) -> Vec<u8> {
    let (codes_end, end) = (16 * rows, 17 * rows);
    let json = format!(
        r#"{{"x_blocks": {{"dtype": "U8", "shape": [{rows}, 1, 16], "data_offsets": [0, {codes_end}]}},
            "x_scales": {{"dtype": "U8", "shape": [{rows}, 1], "data_offsets": [{codes_end}, {end}]}}}}"#
    );
    [&(json.len() as u64).to_le_bytes(), json.as_bytes()].concat()
}

/// How much of the file at `path` this process has mapped in, in KiB.
#[cfg(target_os = "linux")]
fn resident_kib(path: &std::path::Path) -> u64 {
    let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
    let (_, entry) = maps.split_once(path.file_name().unwrap().to_str().unwrap()).unwrap();
    entry.lines().find_map(|line| line.strip_prefix("Rss:")?.strip_suffix("kB")?.trim().parse().ok()).unwrap()
}

#[test]
#[cfg(target_pointer_width = "64")]
fn opening_costs_the_same_for_five_gib_of_data_as_for_one_row() {
    for (header, marked_byte) in [(gguf_header as fn(u64) -> Vec<u8>, 16), (safetensors_header, 0)] {
        let [small, large] = [1, (5 << 30) / 17].map(|rows| {
            let file = sparse_file(header(rows), rows);
            let (last_row, allocated) = allocated_by(|| {
                let model = Model::open(file.path()).unwrap();
                let last_row = model.tensor("x").unwrap().rows(rows - 1..rows).unwrap().into_owned();
                (model, last_row)
            });
            assert_eq!(last_row.1[marked_byte], 7);
            #[cfg(target_os = "linux")]
            assert!(resident_kib(file.path()) <= 8 << 10);
            allocated
        });
        assert_eq!(small, large);
    }
}

#[test]
fn false_counts_are_refused_before_they_are_allocated() {
    let mut writer = GgufWriter::new();
    writer.metadata("a", vec![Text::from("b")]).metadata("c", vec![1u64]).tensor("x", ElementType::I8, &[1]);
    let file = writer.to_bytes(&[&[0]]).unwrap();
    // Wherever a count lies, one of these positions overwrites it.
    for position in 8..file.len() - 8 {
        for count in [1u64 << 20, 1 << 26, 1 << 40] {
            let mut file = file.clone();
            file[position..][..8].copy_from_slice(&count.to_le_bytes());
            let (_, allocated) = allocated_by(|| Model::from_bytes(file));
            assert!(allocated < 8192, "{allocated} bytes for {count} at {position}");
        }
    }
}
