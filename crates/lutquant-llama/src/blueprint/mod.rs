//! What a model is made of, from its file's header alone. Whatever cannot run is refused here, before any upload.

mod reader;
mod refusals;
mod tensors;

pub use reader::Reader;
pub use tensors::{Matrix, Norm, Vector};

use crate::architectures;
use crate::blocks::Block;
use crate::error::Result;
use crate::file::Header;

/// A model's embeddings, its blocks in order, and its output.
pub struct Blueprint {
    /// The context that it was trained for.
    pub context: usize,
    pub vocabulary: usize,
    /// The numbers in a token's residual.
    pub width: usize,
    pub embedding: Matrix,
    /// Each adds to the residual. A layer is two of them, and the second remembers nothing.
    pub blocks: Vec<Box<dyn Block>>,
    pub output_norm: Norm,
    /// Without it, the embeddings serve.
    pub output: Option<Matrix>,
    pub scales: Scales,
    /// The size of all matrices in the file.
    pub matrix_bytes: u64,
}

/// The factors on the embeddings, on each block's result, and on the logits.
#[derive(Clone, Copy)]
pub struct Scales {
    pub embedding: f32,
    pub residual: f32,
    pub logits: f32,
}

impl Blueprint {
    pub fn read(header: Header<'_>) -> Result<Self> {
        let architecture = header.text("general.architecture")?;
        let describe = architectures::named(architecture)?;
        let file = Reader::new(header, architecture)?;
        refusals::refuse_keys(&file)?;

        let vocabulary = file.row_count("token_embd")?;
        let table = |name: &str| file.matrix(name, &[vocabulary, file.width]);
        let mut blueprint = Self {
            context: file.size("context_length")?,
            vocabulary,
            width: file.width,
            embedding: file.unbiased_matrix("token_embd", &[vocabulary, file.width])?,
            blocks: Vec::new(),
            output_norm: file.norm("output_norm")?,
            output: file.has("output.weight").then(|| table("output")).transpose()?,
            scales: Scales { embedding: 1.0, residual: 1.0, logits: 1.0 },
            matrix_bytes: 0,
        };
        describe(&file, &mut blueprint)?;
        refusals::refuse_unused_tensors(&file)?;
        Ok(Self { matrix_bytes: file.matrix_bytes(), ..blueprint })
    }

    pub fn push(&mut self, block: impl Block + 'static) {
        self.blocks.push(Box::new(block));
    }
}
