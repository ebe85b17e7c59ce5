use std::fmt;

use super::ScanProblem;
use super::chunked::Chunked;
use super::recurrent::Recurrent;
use crate::ops::KernelKind;

/// One way to compute a scan. [`ScanBuilder::kernels`](crate::ScanBuilder::kernels) lists those that suit an op.
///
/// It prints as a name and its geometry. That text is for people, and may change in any release.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ScanKernel(pub(super) AnyKernel);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum AnyKernel {
    Recurrent(Recurrent),
    Chunked(Chunked),
}

/// What binding a scan needs to know of its kernel.
pub(super) trait ScanKind: KernelKind<ScanProblem> {
    /// The rows of a workgroup.
    fn block_m(&self) -> u32;

    /// Whether it can read the state from one buffer and write it to another.
    fn binds_initial(&self) -> bool {
        false
    }
}

impl ScanKernel {
    /// The kind of kernel, without its geometry, such as `recurrent-subgroups`.
    pub fn name(&self) -> &'static str {
        self.kind().name()
    }

    pub(super) fn kind(&self) -> &dyn ScanKind {
        match &self.0 {
            AnyKernel::Recurrent(recurrent) => recurrent,
            AnyKernel::Chunked(chunked) => chunked,
        }
    }
}

impl fmt::Display for ScanKernel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.kind() as &dyn KernelKind<ScanProblem>, formatter)
    }
}

impl fmt::Debug for ScanKernel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
