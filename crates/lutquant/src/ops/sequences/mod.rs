//! What the ops that carry a state through sequences of tokens have in common: the scan, the convolution and
//! Gated DeltaNet.

mod bind;
mod constants;
pub(crate) mod reference;

pub(super) use bind::{Blocks, Input, Recurrence, Window, staging_bytes};
pub(super) use constants::{ensure_constants_fit, head_pairs, upload_constants};

use crate::View;
use crate::call::Operand;
use crate::error::{Result, checked_count};

/// The sequences of a scan, a convolution or a Gated DeltaNet, and where their state is kept.
///
/// State lies in *slots*, which are the columns of its view. Unless told otherwise, sequence `q` starts from slot `q`
/// and writes its final state back there.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Sequences<'a> {
    count: usize,
    state: View<'a>,
    slots: usize,
    ids: Option<View<'a>>,
    final_state: Option<View<'a>>,
}

impl<'a> Sequences<'a> {
    /// `count` sequences, whose state is in `state`.
    pub fn new(count: usize, state: impl Into<View<'a>>) -> Self {
        Self { count, state: state.into(), slots: count, ids: None, final_state: None }
    }

    /// The state has `slots` slots, and sequence `q` uses slot `ids[q]`, an i32 that is read when the call runs.
    /// A sequence whose id is out of range gives zeros and changes no slot.
    ///
    /// In place, the ids in range must be distinct. Sequences that share a slot get unspecified numbers.
    pub fn ids(self, ids: impl Into<View<'a>>, slots: usize) -> Self {
        Self { ids: Some(ids.into()), slots, ..self }
    }

    /// Leaves the state as it is, and writes the final state of sequence `q` to column `q` of `final_state`, as ggml
    /// does. Ids may then repeat. This may take one more dispatch.
    pub fn final_state(self, final_state: impl Into<View<'a>>) -> Self {
        Self { final_state: Some(final_state.into()), ..self }
    }

    /// Checks the views, for slots of `length` numbers.
    pub(super) fn check(self, length: u32) -> Result<States<'a>> {
        let count = checked_count("the number of sequences", &[self.count])?;
        Ok(States {
            count,
            initial: self.state.input("the state", checked_count("the number of slots", &[self.slots])?, length, 4)?,
            ids: self.ids.map(|ids| ids.input("ids", count, 1, 4)).transpose()?,
            separate: self.final_state.map(|view| view.output("the final state", count, length, 4)).transpose()?,
        })
    }
}

/// [`Sequences`] that have been checked.
#[derive(Clone, Copy)]
pub(super) struct States<'a> {
    pub count: u32,
    pub initial: Operand<'a>,
    pub ids: Option<Operand<'a>>,
    /// Where the final state goes, unless that is in place.
    pub separate: Option<Operand<'a>>,
}

impl<'a> States<'a> {
    /// Where the final state goes.
    pub fn written(&self) -> Operand<'a> {
        self.separate.unwrap_or(self.initial)
    }

    pub fn is_written_by_id(&self) -> bool {
        self.ids.is_some() && self.separate.is_none()
    }

    /// The columns of a per-token operand.
    pub fn columns(&self, tokens: usize) -> Result<u32> {
        checked_count("the number of tokens", &[tokens])?;
        checked_count("the number of tokens in all sequences", &[self.count as usize, tokens])
    }
}
