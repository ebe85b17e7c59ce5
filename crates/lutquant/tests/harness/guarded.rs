//! Operands with sentinels before, between and behind their columns. wgpu's zeroed buffers would hide missing writes.

use half::{bf16, f16};
use lutquant::{Context, FloatType, View, reference, wgpu};

use super::Result;

/// Repeated, these bytes are a NaN in every float type, and an id out of range.
const SENTINEL: [u8; 2] = 0x7FC1u16.to_le_bytes();
const GUARD_BYTES: usize = 256;

/// How an operand departs from packed columns at a well-aligned offset.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spacing {
    /// In words of 4 bytes.
    pub offset: usize,
    /// The numbers between two columns.
    pub gap: usize,
}

/// An operand on the host.
#[derive(Clone, Debug)]
pub struct Columns {
    count: usize,
    length: usize,
    number: FloatType,
    spacing: Spacing,
    is_output: bool,
    packed: Vec<u8>,
}

impl Columns {
    /// `count` columns of sentinels. A stride of 16-bit numbers is rounded up to whole words.
    pub fn output(count: usize, length: usize, number: FloatType) -> Self {
        let packed = SENTINEL.repeat(count * length * number.size() / 2);
        Self { count, length, number, spacing: Spacing::default(), is_output: true, packed }
    }

    pub fn input(values: &[f32], count: usize, number: FloatType) -> Self {
        let length = values.len().checked_div(count).unwrap_or(0);
        Self { is_output: false, ..Self::output(count, length, number).holding(values) }
    }

    pub fn ids(ids: &[i32], count: usize) -> Self {
        Self::input(bytemuck::cast_slice(ids), count, FloatType::F32)
    }

    pub fn holding(self, values: &[f32]) -> Self {
        assert_eq!(values.len(), self.count * self.length);
        let packed = match self.number {
            FloatType::F16 => values.iter().flat_map(|&value| f16::from_f32(value).to_le_bytes()).collect(),
            FloatType::Bf16 => values.iter().flat_map(|&value| bf16::from_f32(value).to_le_bytes()).collect(),
            _ => bytemuck::cast_slice(values).to_vec(),
        };
        Self { packed, ..self }
    }

    pub fn spaced(self, spacing: Spacing) -> Self {
        Self { spacing, ..self }
    }

    /// Uploads the columns into a buffer of their own.
    pub async fn place(self, gpu: &Context) -> Result<Guarded> {
        place(gpu, [self], [false]).await.map(|[guarded]| guarded)
    }

    fn stride(&self) -> usize {
        (self.length + self.spacing.gap).next_multiple_of(if self.is_output { 4 / self.number.size() } else { 1 })
    }

    /// Where a column starts in the operand's zone, which begins and ends with a guard.
    fn start_of(&self, column: usize) -> usize {
        GUARD_BYTES + 4 * self.spacing.offset + column * self.stride() * self.number.size()
    }

    fn column_bytes(&self) -> usize {
        self.length * self.number.size()
    }

    fn end(&self) -> usize {
        let last = self.count.checked_sub(1);
        last.map_or(self.start_of(0), |last| self.start_of(last) + self.column_bytes()).next_multiple_of(4)
    }

    fn zone_bytes(&self) -> usize {
        self.end().next_multiple_of(GUARD_BYTES) + GUARD_BYTES
    }

    fn zone(&self, packed: &[u8]) -> Vec<u8> {
        let mut zone = SENTINEL.repeat(self.zone_bytes() / 2);
        for (column, bytes) in packed.chunks(self.column_bytes().max(1)).enumerate() {
            zone[self.start_of(column)..][..bytes.len()].copy_from_slice(bytes);
        }
        zone
    }
}

/// Uploads operands. Those that are `in_arena` share one buffer, and each of the others gets its own.
pub async fn place<const N: usize>(gpu: &Context, operands: [Columns; N], in_arena: [bool; N]) -> Result<[Guarded; N]> {
    let zones = operands.each_ref().map(|columns| columns.zone(&columns.packed));
    let arena = if in_arena.contains(&true) { Some(gpu.create_buffer(&zones.concat()).await?) } else { None };
    let (mut placed, mut offset) = (Vec::new(), 0);
    for ((columns, zone), in_arena) in operands.into_iter().zip(&zones).zip(in_arena) {
        let (buffer, start) = match &arena {
            Some(arena) if in_arena => (arena.clone(), offset),
            _ => (gpu.create_buffer(zone).await?, 0),
        };
        placed.push(Guarded { gpu: gpu.clone(), buffer, start, columns });
        offset += zone.len();
    }
    Ok(std::array::from_fn(|_| placed.remove(0)))
}

/// An operand on the GPU.
pub struct Guarded {
    gpu: Context,
    buffer: wgpu::Buffer,
    start: usize,
    columns: Columns,
}

impl Guarded {
    /// Ends with the last column, so that the op has no slack.
    pub fn view(&self) -> View<'_> {
        self.view_from(0)
    }

    /// Leaves out the first `skipped` words of each column.
    pub fn view_from(&self, skipped: usize) -> View<'_> {
        let slice = self.slice((self.columns.start_of(0) + 4 * skipped).min(self.columns.end()), self.columns.end());
        if self.columns.count == 0 { slice.into() } else { View::strided(slice, self.columns.stride()) }
    }

    /// The columns, packed and widened to f32. Panics if a byte around them has changed.
    pub async fn read(&self) -> Result<Vec<f32>> {
        Ok(reference::widen(&self.read_bytes().await?, self.columns.number))
    }

    pub async fn assert_unchanged(&self) -> Result<()> {
        assert!(self.read_bytes().await? == self.columns.packed, "an operand that is only read has changed");
        Ok(())
    }

    async fn read_bytes(&self) -> Result<Vec<u8>> {
        let columns = &self.columns;
        let zone: Vec<u8> = self.gpu.read(self.slice(0, columns.zone_bytes())).await?;
        let of_column = |column| &zone[columns.start_of(column)..][..columns.column_bytes()];
        let packed = (0..columns.count).map(of_column).collect::<Vec<_>>().concat();
        let stray = columns.zone(&packed).iter().zip(&zone).position(|(expected, found)| expected != found);
        assert!(stray.is_none(), "guard byte {stray:?} was written; the columns start at {}", columns.start_of(0));
        Ok(packed)
    }

    fn slice(&self, start: usize, end: usize) -> wgpu::BufferSlice<'_> {
        self.buffer.slice((self.start + start) as u64..(self.start + end) as u64)
    }
}
