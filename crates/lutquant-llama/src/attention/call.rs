use lutquant::Context;
use lutquant::wgpu::{Buffer, ComputePass};

use super::geometry::Splits;
use super::{Buffers, Compiled, Geometry, MOST_UNSHARED_SPLITS, Op};
use crate::gpu::{Dispatch, uniform_buffer};

/// Attention for a number of tokens, at whatever position the batch's buffer holds when it runs.
pub struct Call {
    geometry: Geometry,
    count: usize,
    caching: Option<ByPage>,
    attending: ByPage,
    /// In its place, behind a long context.
    sharing: Option<ByPage>,
    merging: Option<(Dispatch, [usize; 3])>,
}

/// A dispatch for each page, and the workgroups of one split.
struct ByPage {
    dispatches: Vec<Dispatch>,
    workgroups: [usize; 2],
}

impl Op {
    /// Call this inside an error scope.
    pub fn bind(&self, gpu: &Context, count: usize) -> Call {
        let Self { shape, geometry, partials, .. } = self;
        let Buffers { batch, constants, rotations, qkv, pages, attended } = &self.buffers;
        let of_page = |page: usize| uniform_buffer(gpu, Splits { page: page as u32, ..geometry.splits(count) });
        let args: Vec<Buffer> = (0..geometry.pages).map(of_page).collect();
        let by_page = |compiled: &Compiled, before: &[&Buffer], after: &[&Buffer], workgroups: [usize; 2]| {
            let bind = |(args, page): (&Buffer, &[Buffer])| {
                compiled
                    .kernel
                    .bind(gpu, &[&[args, batch, constants, qkv], before, &[&page[0], &page[1]], after].concat())
            };
            ByPage { dispatches: args.iter().zip(pages.chunks(2)).map(bind).collect(), workgroups }
        };
        let for_token = |compiled: &Compiled| {
            let workgroups = shape.kv_heads * shape.group().div_ceil(compiled.per_workgroup);
            by_page(compiled, &[rotations], &[partials, attended], [workgroups, 1])
        };
        let (caching, attending, sharing) = match self.prompt.as_ref().filter(|_| count > 1) {
            None => (None, for_token(&self.token), self.sharing_token.as_ref().map(for_token)),
            Some((cache, attend)) => {
                let heads = [(shape.heads + shape.kv_heads).div_ceil(cache.per_workgroup), count];
                let rows = [shape.kv_heads, (count * shape.group()).div_ceil(attend.per_workgroup)];
                (
                    Some(by_page(cache, &[rotations], &[], heads)),
                    by_page(attend, &[], &[partials, attended], rows),
                    None,
                )
            }
        };
        let merging = self.merge.as_ref().map(|merge| {
            (merge.kernel.bind(gpu, &[&args[0], batch, constants, qkv, partials, attended]), [shape.heads, count, 1])
        });
        Call { geometry: *geometry, count, caching, attending, sharing, merging }
    }
}

impl Call {
    /// If the position at which the batch ends is known, the workgroups that would find nothing to do are left out.
    pub fn record(&self, pass: &mut ComputePass<'_>, end: Option<usize>) {
        let splits = self.geometry.split_count(self.count, end);
        let per_page = self.geometry.splits(self.count).per_page as usize;
        if let Some(caching) = &self.caching {
            caching.record(pass, splits.div_ceil(per_page), 1);
        }
        let sharing = self.sharing.as_ref().filter(|_| splits > MOST_UNSHARED_SPLITS);
        sharing.unwrap_or(&self.attending).record(pass, splits, per_page);
        if let Some((merge, workgroups)) = self.merging.as_ref().filter(|_| splits > 1) {
            merge.record(pass, *workgroups);
        }
    }
}

impl ByPage {
    fn record(&self, pass: &mut ComputePass<'_>, splits: usize, per_page: usize) {
        for (first, dispatch) in (0..splits).step_by(per_page).zip(&self.dispatches) {
            dispatch.record(pass, [self.workgroups[0], self.workgroups[1], per_page.min(splits - first)]);
        }
    }
}
