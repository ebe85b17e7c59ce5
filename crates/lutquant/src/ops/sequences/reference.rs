//! What the CPU references of ops with a state have in common.

use crate::error::{Result, ensure_multiple};
use crate::reference::zeros;

/// What an op with a state gives.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SsmOutput {
    /// In the shape of `x`.
    pub y: Vec<f32>,
    /// The final state of each sequence in turn.
    pub state: Vec<f32>,
}

/// Takes each row of each sequence through its tokens. `advance` gets a column, a row and that row's state.
pub(crate) fn recur(
    slots: &[f32],
    ids: &[i32],
    [tokens, rows, state_size]: [usize; 3],
    advance: impl Fn(usize, usize, &mut Vec<f64>) -> f64,
) -> Result<SsmOutput> {
    ensure_multiple("the length of the state", slots.len(), rows * state_size)?;
    // Empty slots cannot be counted, so every id that is not negative finds one.
    let slot_count = slots.len().checked_div(rows * state_size).unwrap_or(usize::MAX);
    let mut output = SsmOutput { y: zeros(&[ids.len(), tokens, rows])?, state: zeros(&[ids.len(), rows, state_size])? };
    for (sequence, &id) in ids.iter().enumerate() {
        let Some(slot) = usize::try_from(id).ok().filter(|&slot| slot < slot_count) else { continue };
        for row in 0..rows {
            let initial = &slots[slot * (rows * state_size) + row * state_size..][..state_size];
            let mut state: Vec<f64> = initial.iter().map(|&value| value.into()).collect();
            for column in sequence * tokens..(sequence + 1) * tokens {
                output.y[column * rows + row] = advance(column, row, &mut state) as f32;
            }
            let finished = &mut output.state[(sequence * rows + row) * state_size..];
            finished.iter_mut().zip(state).for_each(|(rounded, value)| *rounded = value as f32);
        }
    }
    Ok(output)
}
