//! The kernels that convert plain packed E2M1 to floats.

use crate::compose::{Binding, Composer, Shader, SharedGroup};
use crate::rows::Float;
use crate::wgsl;

const BINDINGS: &[Binding] = &[Binding::Uniform, Binding::Write, Binding::Write];

/// How a code becomes a float.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    Arithmetic,
    Table,
}

#[derive(Clone, Copy, Debug)]
pub struct Convert {
    pub method: Method,
    pub output: Float,
    /// A multiple of 16.
    pub threads: u32,
    /// The words of output that each thread makes.
    pub words: u32,
}

impl Convert {
    pub fn compose(&self) -> Shader {
        self.compose_with(match self.method {
            Method::Arithmetic => wgsl!("e2m1/arithmetic.wgsl"),
            Method::Table => wgsl!("e2m1/table.wgsl"),
        })
    }

    /// With `method` in place of the method's file, which lets the benchmark compare others.
    pub fn compose_with(&self, method: &'static str) -> Shader {
        let (one_half, mantissa_bits) = if self.output == Float::F16 { (0x3800, 10) } else { (0x3F00, 7) };
        let mut composer = Composer::default();
        composer
            .count("THREADS", self.threads)
            .count("WORDS", self.words)
            .count("INPUT_BINDING", 1)
            .count("ONE_HALF", one_half)
            .count("MANTISSA_BITS", mantissa_bits)
            .flag("IS_F32", self.output == Float::F32);
        composer.file(method).file(wgsl!("e2m1/convert.wgsl")).file(wgsl!("common/arena.wgsl"));
        composer.finish(format!("lutquant E2M1 to {:?} by {:?}", self.output, self.method), BINDINGS, SharedGroup::None)
    }
}
