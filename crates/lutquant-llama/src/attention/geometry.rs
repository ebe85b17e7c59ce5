//! How a layer's cache is cut into pages, and its context into splits. splits.wgsl explains both.

use lutquant::Precision;
use lutquant_shaders::uniform;

use super::Shape;
use crate::load::Sizes;

/// The positions of a split for one token, and the fewest for several.
const SPAN: usize = 256;
/// The least that any device allows along an axis of a dispatch.
const MAX_WORKGROUPS: usize = 65535;

uniform! {
    pub struct Splits {
        page: u32,
        per_page: u32,
        span: u32,
        one: u32,
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub pages: usize,
    /// The positions in a page.
    pub capacity: usize,
    /// Whether new positions overwrite those that have left the window.
    pub is_ring: bool,
    /// The size of one page's keys, and of its values.
    pub page_bytes: u64,
    window: usize,
    context: usize,
    batch: usize,
}

impl Geometry {
    pub fn new(shape: &Shape, sizes: Sizes) -> Self {
        let Sizes { context, batch, .. } = sizes;
        let number_bytes = if sizes.precision == Precision::Exact { 4 } else { 2 };
        let position_bytes = (shape.kv_heads * shape.head_size) as u64 * number_bytes;
        // Runs of eight keys fill the GPU's cache lines.
        let most = usize::try_from(sizes.binding_bytes / position_bytes).unwrap_or(usize::MAX).max(8) / 8 * 8;
        // A batch's last token is cached before its first has looked back.
        let ring = shape.window.map(|window| window + batch - 1).filter(|&ring| ring < context && ring <= most);
        let pages = ring.unwrap_or(context).div_ceil(most);
        let capacity = ring.unwrap_or(context).div_ceil(pages).next_multiple_of(8);
        let (is_ring, window) = (ring.is_some(), shape.window.unwrap_or(0));
        Self { pages, capacity, is_ring, page_bytes: capacity as u64 * position_bytes, window, context, batch }
    }

    /// Whether all that the kernels bind and dispatch is within the device's limits.
    pub fn fits(&self, shape: &Shape, binding_bytes: u64) -> bool {
        let qkv_bytes = 4 * self.batch as u64 * shape.qkv_length() as u64;
        let rows = self.batch as u64 * shape.group() as u64;
        let workgroups = [self.splits(1).per_page.into(), rows.div_ceil(4), self.batch as u64, shape.heads as u64];
        [self.page_bytes, qkv_bytes, self.partial_bytes(shape)].iter().all(|&bytes| bytes <= binding_bytes)
            && workgroups.iter().all(|&count| count <= MAX_WORKGROUPS as u64)
    }

    /// The splits of the first page, for `count` tokens. Fewer tokens get more, to keep the GPU busy.
    pub fn splits(&self, count: usize) -> Splits {
        let span = match count {
            1 => SPAN,
            _ if self.is_ring => self.capacity,
            _ => self.capacity.div_ceil(self.batch / count).next_multiple_of(SPAN),
        };
        Splits { page: 0, per_page: self.capacity.div_ceil(span) as u32, span: span as u32, one: 1 }
    }

    /// The splits that hold a position, for `count` tokens that end at `end`, or else at the end of the context.
    pub fn split_count(&self, count: usize, end: Option<usize>) -> usize {
        let Splits { per_page, span, .. } = self.splits(count);
        let end = end.unwrap_or(self.context);
        let last = if self.is_ring { end.min(self.window + count - 1) } else { end } - 1;
        last / self.capacity * per_page as usize + last % self.capacity / span as usize + 1
    }

    /// Whether a pass of any size, anywhere in the context, has more than one split.
    pub fn needs_merging(&self) -> bool {
        self.split_count(1, None) > 1
    }

    /// The room for all splits' results.
    pub fn partial_bytes(&self, shape: &Shape) -> u64 {
        let for_prompts = if self.is_ring { 0 } else { self.pages as u64 * self.batch as u64 };
        let tokens = if self.needs_merging() { for_prompts.max(self.split_count(1, None) as u64) } else { 0 };
        tokens.saturating_mul(4 * shape.heads as u64 * (shape.head_size as u64 + 4))
    }
}
