//! Blocks of every quantized format, beside what ggml's C code decodes them to.

use lutquant_block::Block;
use lutquant_files::Model;

use crate::weights_of;

static FILES: [(&str, &[u8]); 2] = [
    ("real_weights", include_bytes!("../vectors/real_weights.gguf")),
    ("random_blocks", include_bytes!("../vectors/random_blocks.gguf")),
];

/// A matrix in one format.
#[derive(Clone, Debug)]
pub struct Vector {
    /// `real_weights` or `random_blocks`.
    pub file: &'static str,
    /// The type id that the file gives the blocks.
    pub ggml_id: u32,
    /// The matrix, row by row.
    pub blocks: Vec<u8>,
    /// ggml's weights, all finite.
    pub expected: Vec<f32>,
}

impl Vector {
    /// The rows in the matrix.
    pub const ROWS: usize = 8;
    /// The weights in a row.
    pub const COLUMNS: usize = 512;
}

/// The real and the random matrix of a format, named as in ggml. Panics for float formats, which have none.
pub fn vectors(format_name: &str) -> [Vector; 2] {
    let name = format_name.to_lowercase();
    FILES.map(|(file, bytes)| {
        let model = Model::from_bytes(bytes).unwrap();
        let read = |name: &str| model.tensor(name).unwrap().rows(0..Vector::ROWS as u64).unwrap().into_owned();
        let expected = read(&format!("{name}.expected"));
        Vector {
            file,
            blocks: read(&name),
            ggml_id: model.info(&name).unwrap().element_type().ggml_id().unwrap(),
            expected: expected.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect(),
        }
    })
}

/// The CPU reference gives ggml's weights bit for bit, and the format has ggml's id.
pub fn assert_matches_ggml<B: Block>() {
    for Vector { file, ggml_id, blocks, expected } in vectors(B::NAME) {
        assert_eq!(B::GGML_ID, ggml_id, "{}", B::NAME);
        let weights = weights_of::<B>(bytemuck::cast_slice(&blocks));
        assert_eq!([weights.len(), expected.len()], [Vector::ROWS * Vector::COLUMNS; 2], "{}", B::NAME);
        for (i, (weight, expected)) in weights.into_iter().zip(expected).enumerate() {
            assert!(weight.to_bits() == expected.to_bits(), "{} {file}[{i}] is {weight:e}, not {expected:e}", B::NAME);
        }
    }
}
