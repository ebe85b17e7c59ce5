use std::fmt;

use super::MatmulProblem;
use super::activations::Activations;
use super::gemm::Gemm;
use super::gemv::Gemv;
use super::tiled::Tiled;
use crate::ops::KernelKind;

/// One way to compute a matmul. [`ProductBuilder::kernels`](crate::ProductBuilder::kernels) lists those that suit an op.
///
/// It prints as a name and its geometry. That text is for people, and may change in any release.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Kernel(pub(super) AnyKernel);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum AnyKernel {
    Gemv(Gemv),
    Tiled(Tiled),
    Gemm(Gemm),
}

/// What binding a matmul needs to know of its kernel.
pub(super) trait MatmulKind: KernelKind<MatmulProblem> {
    /// The rows and the columns of a workgroup.
    fn block(&self) -> [u32; 2];

    fn activations(&self) -> Activations;

    /// Whether it applies a norm itself. If not, the pass that converts the activations does.
    fn applies_norm(&self) -> bool {
        false
    }

    /// Whether it sums a token's slots itself. If not, a pass after it does.
    fn sums_slots(&self) -> bool {
        false
    }

    /// The workgroups that share a block's k. If there are several, a pass after it adds up their sums.
    fn slices(&self) -> u32 {
        1
    }

    /// Whether it has a binding for a norm's gains, used or not.
    fn binds_gains(&self) -> bool {
        false
    }

    fn with_table_copies(&self, copies: u32) -> Kernel;
}

/// What a kernel rounds before it multiplies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rounding {
    None,
    /// The activations, with a scale for each chunk.
    Int8,
    /// The activations and the weights.
    F16,
}

impl Kernel {
    /// The kind of kernel, without its geometry, such as `int8-subgroups`.
    pub fn name(&self) -> &'static str {
        self.kind().name()
    }

    /// The columns that a workgroup multiplies at once. Any kernel takes any number of them.
    pub fn columns(&self) -> usize {
        self.kind().block()[1] as usize
    }

    /// Reads what `Display` writes. Profiles store that text, so every release must go on reading it.
    #[doc(hidden)]
    pub fn parse(text: &str) -> Option<Self> {
        let (name, numbers) = text.split_once(':')?;
        let numbers: Vec<u32> = numbers
            .split('.')
            .map(|number| number.parse().ok().filter(|&number| number <= 256))
            .collect::<Option<_>>()?;
        // The last is the table's copies, of which a `const` table has none.
        let may_be_zero = usize::from(cfg!(feature = "test-hooks"));
        if numbers.iter().rev().skip(may_be_zero).any(|&number| number == 0) {
            return None;
        }
        [Gemv::parse, Tiled::parse, Gemm::parse].into_iter().find_map(|parse| parse(name, &numbers))
    }

    /// The same kernel with its table as a `const` array, which the benchmark compares with workgroup memory.
    #[cfg(feature = "test-hooks")]
    #[doc(hidden)]
    pub fn with_const_table(self) -> Self {
        self.kind().with_table_copies(0)
    }

    pub(crate) fn rounding(&self) -> Rounding {
        match self.kind().activations() {
            Activations::F16 => Rounding::F16,
            _ if self.kind().rounds() => Rounding::Int8,
            _ => Rounding::None,
        }
    }

    pub(super) fn kind(&self) -> &dyn MatmulKind {
        match &self.0 {
            AnyKernel::Gemv(gemv) => gemv,
            AnyKernel::Tiled(tiled) => tiled,
            AnyKernel::Gemm(gemm) => gemm,
        }
    }
}

/// A geometry's numbers, and then its flags unless they are zero. So kernels without flags keep their names in stored
/// profiles.
pub(super) fn with_flags(numbers: &[u32], flags: u32) -> Vec<u32> {
    numbers.iter().copied().chain((flags != 0).then_some(flags)).collect()
}

/// Reads what [`with_flags`] writes.
pub(super) fn split_flags<const N: usize>(geometry: &[u32]) -> Option<([u32; N], u32)> {
    match geometry.split_first_chunk()? {
        (&numbers, []) => Some((numbers, 0)),
        (&numbers, &[flags]) if flags != 0 => Some((numbers, flags)),
        _ => None,
    }
}

/// For the tuner: `kernel` with one copy of its table, with fewer than its `copies`, and with more.
pub(super) fn with_other_table_copies(kernel: &dyn MatmulKind, copies: u32) -> [Kernel; 3] {
    [1, copies.div_ceil(4), (2 * copies).min(32)].map(|copies| kernel.with_table_copies(copies))
}

impl fmt::Display for Kernel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.kind() as &dyn KernelKind<MatmulProblem>, formatter)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
