//! Operands that share a buffer.
//!
//! No dispatch may bind a buffer both read-only and writable. In a browser, writable bindings must not overlap either,
//! as aligning them can make them do. So an operand that [shares its buffer](Operand::shares_buffer_with) with an
//! output is *staged*: the kernel finds it in the workspace, and copy.wgsl moves it there or back.
//!
//! A kernel with only one input and one output needs no staging, because it can bind both [in place](InPlace).

use std::num::NonZeroU64;
use std::ops::Range;

use lutquant_shaders::{Shader, uniform};

use super::{Area, Bound, BufferRange, Operand, Plan, Storage, windows};
use crate::device::{DeviceTraits, Program};
use crate::error::Result;
use crate::{Context, FloatType};

const THREADS: u32 = 128;
/// Enough to fill any GPU. Threads loop over longer columns.
const MAX_WORKGROUPS: u32 = 1024;

// The orders of copy.wgsl. The default, 0, is in order.
const GATHER: u32 = 1;
const SCATTER: u32 = 2;

uniform! {
    struct CopyArgs {
        ids: [u32; 2],
        source: [u32; 2],
        destination: [u32; 2],
        order: u32,
        source_is_f16: u32,
        source_length: u32,
        destination_length: u32,
        id_count: u32,
        first_id: u32,
        bound_ids: u32,
        padding: u32,
    }
}

/// A kernel that may stage operands lists this among its shaders.
pub(crate) fn copy_shader() -> Shader {
    Shader::new::<CopyArgs>("call/copy").param("THREADS", THREADS)
}

/// Every operand here must fit one binding, except the pool that ids choose from. A destination is in another buffer
/// than its source and its ids.
impl Plan<'_> {
    /// Room in the workspace for `count` columns, without gaps. A binding cannot be empty, so each gets at least a word.
    pub fn scratch(&mut self, count: u32, column_bytes: u64) -> Operand<'static> {
        let offset = self.workspace_used.next_multiple_of(self.device.binding_alignment);
        let column_bytes = column_bytes.max(4);
        self.workspace_used = offset + u64::from(count) * column_bytes;
        Operand { offset, ..Operand::in_workspace(Area::Scratch, count, column_bytes) }
    }

    /// Dispatches after those of `add` may overwrite all that it took from [`scratch`](Self::scratch).
    pub fn with_scratch(&mut self, add: impl FnOnce(&mut Self)) {
        let used = self.workspace_used;
        add(self);
        self.workspace_used = used;
    }

    /// `input` where it lies, or else a copy of it in the workspace, if it shares its buffer with `output`.
    pub fn stage<'a>(&mut self, program: &Program, input: Operand<'a>, output: &Operand<'_>) -> Operand<'a> {
        if !input.shares_buffer_with([output]) {
            return input;
        }
        let staged = self.scratch(input.count, input.column_bytes);
        self.copy(program, &input, &staged);
        staged
    }

    pub fn copy(&mut self, program: &Program, source: &Operand<'_>, destination: &Operand<'_>) {
        let bound = source.bind_all(&self.device);
        self.widen(program, bound, (source.column_bytes / 4) as u32, FloatType::F32, destination);
    }

    /// Copies columns of `length` numbers of the type `from` as f32, and fills the rest of each with zeros.
    pub fn widen(&mut self, program: &Program, source: Bound, length: u32, from: FloatType, to: &Operand<'_>) {
        let source_is_f16 = (from == FloatType::F16).into();
        let args = CopyArgs { source_is_f16, source_length: length, ..CopyArgs::of_columns(to) };
        self.dispatch_copy(program, args, [source.clone(), source, to.bind_all(&self.device)], to.count);
    }

    /// Column `q` of `to` becomes column `ids[q]` of `pool`, or zeros if there is no such column.
    pub fn gather(&mut self, program: &Program, pool: &Operand<'_>, ids: &Operand<'_>, to: &Operand<'_>) -> Result<()> {
        let [ids, destination] = [ids, to].map(|operand| operand.bind_all(&self.device));
        let mut sources = self.bind_pool(pool)?;
        if sources.is_empty() {
            sources.push((0..0, ids.clone()));
        }
        for (columns, source) in sources {
            let args = CopyArgs::of_columns(to).by_ids(GATHER, pool, columns);
            self.dispatch_copy(program, args, [ids.clone(), source, destination.clone()], to.count);
        }
        Ok(())
    }

    /// Column `ids[q]` of `pool`, if there is one, becomes column `q` of `from`.
    pub fn scatter(
        &mut self,
        program: &Program,
        from: &Operand<'_>,
        ids: &Operand<'_>,
        pool: &Operand<'_>,
    ) -> Result<()> {
        let [ids, source] = [ids, from].map(|operand| operand.bind_all(&self.device));
        for (columns, destination) in self.bind_pool(pool)? {
            let args = CopyArgs::of_columns(from).by_ids(SCATTER, pool, columns);
            self.dispatch_copy(program, args, [ids.clone(), source.clone(), destination], from.count);
        }
        Ok(())
    }

    /// As many bindings as it takes to cover `pool`, each with its columns.
    fn bind_pool(&self, pool: &Operand<'_>) -> Result<Vec<(Range<u32>, Bound)>> {
        let columns = windows(0..pool.count, pool.columns_per_binding(&self.device)?);
        Ok(columns.map(|columns| (columns.clone(), pool.bind(columns, &self.device))).collect())
    }

    /// `bound` holds the ids, the source and the destination.
    fn dispatch_copy(&mut self, program: &Program, args: CopyArgs, bound: [Bound; 3], columns: u32) {
        let args = CopyArgs {
            ids: bound[0].start_and_stride(4),
            source: bound[1].start_and_stride(4 >> args.source_is_f16),
            destination: bound[2].start_and_stride(4),
            ..args
        };
        let per_column = args.destination_length.div_ceil(THREADS).min(MAX_WORKGROUPS).min(self.device.max_workgroups);
        self.dispatch(program, args, bound.map(|bound| bound.range), [per_column, columns, 1]);
    }
}

impl Operand<'static> {
    /// `count` columns without gaps, at the start of `area`.
    pub fn in_workspace(area: Area, count: u32, column_bytes: u64) -> Self {
        let buffer = Storage::Workspace(area);
        Self { name: "the workspace", buffer, offset: 0, count, column_bytes, stride_bytes: column_bytes }
    }
}

impl CopyArgs {
    fn of_columns(like: &Operand<'_>) -> Self {
        let words = (like.column_bytes / 4) as u32;
        Self { source_length: words, destination_length: words, ..Self::default() }
    }

    fn by_ids(self, order: u32, pool: &Operand<'_>, bound: Range<u32>) -> Self {
        Self { order, id_count: pool.count, first_id: bound.start, bound_ids: bound.len() as u32, ..self }
    }
}

uniform! {
    pub(crate) struct Arena {
        input_start: u32,
        output_start: u32,
        input_is_in_output: u32,
        output_halves: u32,
    }
}

/// Binds the input and the output of a kernel that imports call/arena.wgsl.
#[derive(Debug)]
pub(crate) struct InPlace {
    /// Stands in for an input that needs no binding of its own. Nothing reads or writes it.
    stand_in: wgpu::Buffer,
}

impl InPlace {
    pub async fn new(context: &Context) -> Result<Self> {
        let create = || Self { stand_in: context.storage_buffer("lutquant stand-in", 4) };
        context.scoped("preparing an op", create).await
    }

    /// The limits to cut windows by. In one buffer, a window of each operand must fit a single binding together.
    pub fn limits(device: DeviceTraits, input: &Operand<'_>, output: &Operand<'_>) -> DeviceTraits {
        let sharing = if input.shares_buffer_with([output]) { 2 } else { 1 };
        DeviceTraits { binding_bytes: (device.binding_bytes / sharing) & !15, ..device }
    }

    /// The rows of `output` are `row_bytes` long.
    pub fn bind(&self, input: Option<Bound>, output: Bound, row_bytes: u64) -> (Arena, [BufferRange; 2]) {
        let input = input.unwrap_or_else(|| Bound::whole(&self.stand_in));
        let [input_start, output_start] = [&input, &output].map(|bound| bound.start_and_stride(4)[0]);
        let mut arena =
            Arena { input_start, output_start, input_is_in_output: 0, output_halves: (row_bytes / 2) as u32 };
        let (input, output) = (input.range, output.range);
        let [input_end, output_end] = [&input, &output].map(|range| range.offset + range.size.map_or(0, u64::from));
        if input.buffer != output.buffer || input_end <= output.offset || output_end <= input.offset {
            return (arena, [input, output]);
        }
        let offset = input.offset.min(output.offset);
        arena.input_start += ((input.offset - offset) / 4) as u32;
        arena.output_start += ((output.offset - offset) / 4) as u32;
        let both = BufferRange { offset, size: NonZeroU64::new(input_end.max(output_end) - offset), ..output };
        (Arena { input_is_in_output: 1, ..arena }, [BufferRange::whole(&self.stand_in), both])
    }
}
