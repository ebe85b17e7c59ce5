//! What a layer needs around its products: norms, gates, the router, the sum over experts, and joined weights.

mod fused;
mod norm;
mod refusals;
mod router;

use proptest::prelude::*;

use crate::harness::guarded::Spacing;

/// How three operands are spaced, and which of them share a buffer.
fn layouts() -> impl Strategy<Value = ([Spacing; 3], [bool; 3])> {
    let spacing = (0..70usize, 0..5usize).prop_map(|(offset, gap)| Spacing { offset, gap });
    (prop::array::uniform3(spacing), any::<[bool; 3]>())
}
