//! Which kernel computes a product: a pure function of its shape, its format and the device.
//!
//! The numbers come from sweeps on an H100. wgpu does not tell how many multiprocessors a GPU has, so a
//! [`Tuner`](crate::Tuner) can do better on others.

use lutquant_block::decoder::Values;
use lutquant_block::layout::TILE_ROWS;
use lutquant_shaders::cooperative::Cooperative;
use lutquant_shaders::tiled::{Dots, LANES, Tiled};
use lutquant_shaders::weights::Rows;

use super::kernel::{Geometry, Kernel};
use crate::Precision;
use crate::device::{DeviceTraits, MULTIPROCESSORS};

/// The column counts that get a kernel of their own. Each serves the counts down to the one before it, and the last
/// serves all above it too.
pub(crate) const RUNGS: [u32; 10] = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512];

/// A cooperative workgroup of eight subgroups: its groups, its fragments and its depth. The rest are splits.
type Shape = ([u32; 2], [u32; 2], u32);

const COOPERATIVE_SHAPES: [Shape; 11] = [
    ([4, 2], [4, 4], 1),
    ([2, 2], [4, 4], 2),
    ([2, 2], [4, 2], 2),
    ([4, 1], [2, 2], 2),
    ([4, 1], [2, 1], 2),
    ([4, 1], [2, 2], 4),
    ([4, 1], [2, 1], 4),
    ([2, 1], [2, 4], 4),
    ([2, 1], [2, 2], 4),
    ([1, 2], [2, 1], 8),
    ([2, 1], [1, 1], 8),
];

/// What a GPU that is not large starts from.
const MODEST_SHAPE: Shape = ([2, 1], [2, 2], 2);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Problem {
    pub rows: Rows,
    pub matrix_rows: u32,
    /// The matrices that one call is expected to use.
    pub matrices: u32,
    /// The columns that each of them is expected to get.
    pub columns: u32,
    pub precision: Precision,
}

impl Problem {
    pub fn best(&self, traits: &DeviceTraits) -> Kernel {
        let has_dots = traits.packed_dots_are_native;
        // Where the width may vary, a cooperative workgroup must allow for the widest, and wastes the difference.
        let suits_matrices = traits.is_large && traits.subgroup_widths[0] == traits.subgroup_widths[1];
        let preferred = [
            self.cooperative(traits).filter(|_| suits_matrices && self.columns > 8),
            self.tiled(Dots::IntegersInline, true, traits).filter(|_| has_dots && self.is_wide(traits)),
            self.tiled(Dots::Integers, traits.subgroups, traits).filter(|_| has_dots),
            self.tiled(Dots::Floats, traits.subgroups, traits),
        ];
        preferred.into_iter().flatten().next().unwrap_or_else(|| self.baseline(traits))
    }

    /// The kernel that needs nothing optional.
    pub fn baseline(&self, traits: &DeviceTraits) -> Kernel {
        let least =
            Tiled { dots: Dots::Floats, subgroups: false, columns: 1, tiles: 1, slices: 8, depth: 1, table_copies: 1 };
        self.tiled(Dots::Floats, false, &traits.without_options()).unwrap_or(Kernel(Geometry::Tiled(least)))
    }

    /// One kernel of each kind that the device can run.
    pub fn variants(&self, traits: &DeviceTraits) -> Vec<Kernel> {
        let optional = [
            self.tiled(Dots::Floats, true, traits),
            self.tiled(Dots::Integers, false, traits),
            self.tiled(Dots::Integers, true, traits),
            self.tiled(Dots::IntegersInline, true, traits),
            self.cooperative(traits).filter(|_| self.columns > 8),
        ];
        [self.baseline(traits)].into_iter().chain(optional.into_iter().flatten()).collect()
    }

    /// Every cooperative kernel that the device can run.
    pub fn cooperative_kernels(&self, traits: &DeviceTraits) -> impl Iterator<Item = Kernel> {
        COOPERATIVE_SHAPES.into_iter().filter_map(|shape| self.cooperative_of(shape, traits))
    }

    fn cooperative_of(&self, (groups, fragments, depth): Shape, traits: &DeviceTraits) -> Option<Kernel> {
        let (side, width, splits) = (traits.cooperative_side?, traits.subgroup_widths[1], 8 / (groups[0] * groups[1]));
        [8, 4].into_iter().find_map(|storing| {
            let geometry = Cooperative { side, width, groups, fragments, depth, splits, storing, table_copies: 1 };
            self.with_table(Geometry::Cooperative(geometry), traits.workgroup_bytes, traits)
        })
    }

    /// The cooperative kernel whose waves of workgroups should end soonest.
    fn cooperative(&self, traits: &DeviceTraits) -> Option<Kernel> {
        if !traits.is_large {
            return self.cooperative_of(MODEST_SHAPE, traits);
        }
        self.cooperative_kernels(traits).min_by_key(|kernel| {
            let (rows, columns) = (kernel.job_rows(), kernel.job_columns());
            let workgroups = u64::from(self.matrix_rows.div_ceil(rows)) * self.jobs(columns);
            // In nanoseconds: a step waits, decodes and multiplies, and a workgroup has to start and end.
            let depth = kernel.depth();
            let step = u64::from(300 + rows * depth + rows * columns * depth / 70);
            let steps = u64::from(self.rows.chunks.div_ceil(depth));
            workgroups.div_ceil(MULTIPROCESSORS.into()).saturating_mul(4000 + steps * step)
        })
    }

    fn jobs(&self, job_columns: u32) -> u64 {
        u64::from(self.matrices) * u64::from(self.columns.div_ceil(job_columns))
    }

    fn tiled(&self, dots: Dots, subgroups: bool, traits: &DeviceTraits) -> Option<Kernel> {
        let columns = self.columns.min(8);
        if dots == Dots::IntegersInline && columns > 2 {
            return None;
        }
        let tiled = Tiled { dots, subgroups, columns, tiles: 1, slices: 1, depth: 1, table_copies: 1 };
        if self.is_wide(traits) && subgroups {
            self.with_table(Geometry::Tiled(self.wide(tiled)), traits.workgroup_bytes, traits)
        } else {
            // Several of these share a multiprocessor's memory, and each stages the table anew.
            let table_bytes = if traits.is_large && self.columns == 8 { 16 << 10 } else { 8 << 10 };
            self.with_table(Geometry::Tiled(self.narrow(tiled, traits)), table_bytes, traits)
        }
    }

    /// Few columns leave registers for a thousand threads, on a GPU that is large enough to want them.
    fn is_wide(&self, traits: &DeviceTraits) -> bool {
        traits.is_large && traits.max_threads >= 1024 && self.columns <= 4
    }

    /// Whole waves of large workgroups, which stage the table and the activations once for each multiprocessor.
    fn wide(&self, tiled: Tiled) -> Tiled {
        let most_threads =
            if tiled.columns <= 2 && tiled.dots != Dots::Floats || tiled.columns == 1 { 1024 } else { 512 };
        let (matrix_tiles, chunks) = (self.matrix_rows.div_ceil(TILE_ROWS as u32), self.rows.chunks);
        let all_tiles = u64::from(matrix_tiles) * self.jobs(tiled.columns);
        let waves = all_tiles.div_ceil((MULTIPROCESSORS * most_threads / (8 * LANES)).into());
        let tiles = (all_tiles.div_ceil(waves * u64::from(MULTIPROCESSORS)) as u32).min(matrix_tiles);
        let steps = chunks.div_ceil(most_threads / (tiles * LANES) / 8 * 8);
        // Loading a whole row at once needs more registers than a second scale leaves.
        let has_room = tiled.columns == 1
            && tiled.dots != Dots::Floats
            && (matches!(self.rows.decoder.values, Values::Integers { scale_per_half: false, .. })
                || self.rows.decoder.table.is_none());
        let depth = if has_room && steps <= 4 { steps } else { 1 };
        Tiled { tiles, slices: chunks.div_ceil(steps).next_multiple_of(8), depth, ..tiled }
    }

    /// Many small workgroups, with rows cut into just enough slices to fill the GPU.
    fn narrow(&self, tiled: Tiled, traits: &DeviceTraits) -> Tiled {
        let (threads, wanted) = if tiled.columns >= 8 { (128, 1 << 15) } else { (256, 1 << 16) };
        let matrix_tiles = self.matrix_rows.div_ceil(TILE_ROWS as u32);
        let threads_per_slice = u64::from(matrix_tiles * LANES) * self.jobs(tiled.columns);
        let most_slices = (traits.max_threads.min(256) / LANES).min(self.rows.chunks.next_power_of_two());
        let slices = (u64::div_ceil(wanted, threads_per_slice) as u32).next_power_of_two().max(4).min(most_slices);
        let tiles = (threads.min(traits.max_threads) / (slices * LANES)).clamp(1, matrix_tiles.next_power_of_two());
        let depth = if self.columns == 8 && tiled.dots != Dots::Floats { 2 } else { 1 };
        Tiled { tiles, slices, depth, ..tiled }
    }

    /// The kernel with as many copies of the table as the memory banks can use, within `table_bytes`, if any fits.
    fn with_table(&self, geometry: Geometry, table_bytes: u32, traits: &DeviceTraits) -> Option<Kernel> {
        let banks = self.rows.decoder.table.map_or(1, |table| 32 / table.entry_words);
        let copies = [32, 16, 8, 4, 2, 1]
            .into_iter()
            .filter(|&copies| copies <= banks && self.rows.table_bytes(copies) <= table_bytes);
        copies
            .map(|copies| Kernel(geometry).with_table_copies(copies))
            .find(|kernel| kernel.fits(&self.rows, self.precision, traits))
    }
}
