//! The kernels that fill the workspace before a product: they know no format, and serve every device.

use crate::compose::{Binding, Composer, Shader, SharedGroup};
use crate::wgsl;

const THREADS: u32 = 256;

/// The form in which a product kernel reads activations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Floats,
    Integers,
    Halves,
}

impl Form {
    /// The words that a column takes in the workspace: a whole number of vectors.
    pub fn column_words(self, chunks: u32) -> u32 {
        match self {
            Self::Floats => 32 * chunks,
            // Whole cache lines, so that every column is read as cheaply as the first.
            Self::Integers => (9 * chunks).next_multiple_of(32),
            Self::Halves => (16 * chunks + 2).next_multiple_of(32),
        }
    }

    /// The workgroups that convert one column.
    pub fn workgroups(self, chunks: u32) -> u32 {
        if self == Self::Halves { 1 } else { (8 * chunks).div_ceil(THREADS) }
    }

    pub fn compose(self) -> Shader {
        let mut composer = Composer::default();
        composer.count("THREADS", THREADS).count("QUADS", if self == Self::Halves { 4 } else { 1 });
        composer.file(wgsl!("prepare/source.wgsl"));
        match self {
            Self::Floats => composer.file(wgsl!("prepare/to_floats.wgsl")),
            Self::Integers => composer.file(wgsl!("prepare/to_integers.wgsl")).file(wgsl!("common/rounding.wgsl")),
            Self::Halves => composer
                .file(wgsl!("prepare/to_halves.wgsl"))
                .file(wgsl!("common/rounding.wgsl"))
                .file(wgsl!("common/normalise.wgsl")),
        };
        composer.finish(
            format!("lutquant activations to {self:?}"),
            &[Binding::Uniform, Binding::Read, Binding::Read],
            SharedGroup::Workspace,
        )
    }
}

/// The kernel that groups slots by expert. It runs as one workgroup.
pub fn route() -> Shader {
    Composer::default().count("THREADS", THREADS).file(wgsl!("prepare/route.wgsl")).finish(
        "lutquant routing".into(),
        &[Binding::Uniform, Binding::Read],
        SharedGroup::Workspace,
    )
}
