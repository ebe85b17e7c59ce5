//! Which kernel computes a product: a pure function of its shape, its format and the device.

use lutquant_shaders::cooperative::Cooperative;
use lutquant_shaders::tiled::{Dots, LANES, Tiled};
use lutquant_shaders::weights::Rows;

use super::kernel::{Geometry, Kernel};
use crate::Precision;
use crate::device::DeviceTraits;

/// The column counts that get a kernel of their own. Each serves the counts down to the one before it, and the last
/// serves all above it too.
pub(crate) const RUNGS: [u32; 7] = [1, 2, 4, 8, 32, 64, 512];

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
        let dots = if traits.packed_dots_are_native { Dots::Integers } else { Dots::Floats };
        let preferred = [
            self.cooperative(traits).filter(|_| self.columns > 64),
            self.tiled(Dots::IntegersInline, true, traits).filter(|_| self.columns == 1 && dots == Dots::Integers),
            self.tiled(dots, traits.subgroups, traits),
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
            self.tiled(Dots::IntegersInline, true, traits).filter(|_| self.columns <= 2),
            self.cooperative(traits).filter(|_| self.columns > 8),
        ];
        [self.baseline(traits)].into_iter().chain(optional.into_iter().flatten()).collect()
    }

    fn tiled(&self, dots: Dots, subgroups: bool, traits: &DeviceTraits) -> Option<Kernel> {
        let columns = self.columns.min(8);
        let slices = self.rows.chunks.next_power_of_two().clamp(8, 32);
        let tiles = (traits.max_threads.min(256) / (LANES * slices)).max(1);
        self.with_table(
            Geometry::Tiled(Tiled { dots, subgroups, columns, tiles, slices, depth: 1, table_copies: 1 }),
            traits,
        )
    }

    fn cooperative(&self, traits: &DeviceTraits) -> Option<Kernel> {
        let (side, width) = (traits.cooperative_side?, traits.subgroup_widths[1]);
        let geometry = Cooperative {
            side,
            width,
            groups: [2, 2],
            fragments: [2, 2],
            depth: 1,
            splits: 2,
            storing: 2,
            table_copies: 1,
        };
        self.with_table(Geometry::Cooperative(geometry), traits)
    }

    /// The kernel with as many copies of the table as are of use and fit.
    fn with_table(&self, geometry: Geometry, traits: &DeviceTraits) -> Option<Kernel> {
        let copies = [8, 4, 2, 1].into_iter().map(|copies| Kernel(geometry).with_table_copies(copies));
        copies.into_iter().find(|kernel| kernel.fits(&self.rows, self.precision, traits))
    }
}
