use crate::error::{Result, checked_count, ensure_at_most, ensure_equal, ensure_multiple};

/// A token's B and C must fit the least workgroup memory that a device may have.
const MAX_STATE_SIZE: usize = 1024;

/// The sizes of a scan, other than its tokens and sequences.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ScanShape {
    pub(super) heads: usize,
    pub(super) head_size: usize,
    pub(super) state_size: usize,
    pub(super) groups: usize,
    pub(super) a_per_element: bool,
}

impl ScanShape {
    /// Mamba-2's scan, in which each head has one number of A. It has one group.
    pub fn mamba2(heads: usize, head_size: usize, state_size: usize) -> Self {
        Self { heads, head_size, state_size, groups: 1, a_per_element: false }
    }

    /// Mamba-1's scan, in which each head has `state_size` numbers of A. Its models have a head of size 1 for each
    /// channel, and one group.
    pub fn mamba1(heads: usize, head_size: usize, state_size: usize) -> Self {
        Self { a_per_element: true, ..Self::mamba2(heads, head_size, state_size) }
    }

    /// Divides the heads into `groups` runs of equal length, each with a B and a C of its own.
    #[must_use]
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Once this has passed, the lengths below fit 32 bits.
    pub(super) fn check(&self) -> Result<()> {
        ensure_at_most("the state size", self.state_size, MAX_STATE_SIZE)?;
        ensure_multiple("the number of heads, for its groups,", self.heads, self.groups)?;
        for units in [[self.heads.max(1), self.head_size.max(1)], [self.groups, 1]] {
            checked_count("the length of a sequence's state", &[units[0], units[1], self.state_size.max(1)])?;
        }
        Ok(())
    }

    pub(super) fn check_constants(&self, dt_bias: Option<&[f32]>, skip: Option<&[f32]>) -> Result<()> {
        ensure_equal("the length of the bias of dt", dt_bias.map_or(self.heads, <[f32]>::len), self.heads)?;
        ensure_equal("the length of the skip term's d", skip.map_or(self.heads, <[f32]>::len), self.heads)
    }

    /// The numbers in a token's x or y.
    pub(super) fn rows(&self) -> usize {
        self.heads * self.head_size
    }

    pub(super) fn group_rows(&self) -> usize {
        self.rows() / self.groups.max(1)
    }

    pub(super) fn a_per_head(&self) -> usize {
        if self.a_per_element { self.state_size } else { 1 }
    }
}
