use crate::error::{Result, checked_count, checked_epsilon, ensure_equal, ensure_multiple};

/// The sizes of an RMS norm, other than its columns, with its epsilon and its gate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NormShape {
    pub(super) length: usize,
    pub(super) groups: usize,
    pub(super) epsilon: f32,
    pub(super) gate: Option<NormGate>,
}

/// Where a norm multiplies by `silu(gate)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NormGate {
    /// `norm(x * silu(gate))`, as in Mamba-2.
    Before,
    /// `norm(x) * silu(gate)`, as in Gated DeltaNet.
    After,
}

impl NormShape {
    /// Columns of `length` numbers, each with one mean.
    pub fn new(length: usize, epsilon: f32) -> Self {
        Self { length, groups: 1, epsilon, gate: None }
    }

    /// Divides each column into `groups` runs of equal length, such as heads, each with a mean of its own.
    #[must_use]
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Multiplies by the SiLU of a gate for each number: see [`RmsNorm::with_gates`](crate::RmsNorm::with_gates).
    #[must_use]
    pub fn gate(self, gate: NormGate) -> Self {
        Self { gate: Some(gate), ..self }
    }

    /// Checks the shape for this many gains, and gives it the epsilon that kernels take.
    pub(super) fn checked(self, gains: usize) -> Result<Self> {
        checked_count("the length of a column", &[self.length])?;
        checked_count("the number of groups", &[self.groups])?;
        ensure_multiple("the length of a column, for its groups,", self.length, self.groups)?;
        if gains != self.group_length() {
            ensure_equal("the number of the norm's gains", gains, self.length)?;
        }
        Ok(Self { epsilon: checked_epsilon(self.epsilon)?, ..self })
    }

    pub(super) fn group_length(&self) -> usize {
        self.length / self.groups.max(1)
    }
}
