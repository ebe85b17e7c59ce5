//! Which kernel computes a scan: a pure function of its shape and the device.

use lutquant_shaders::ssm::{Recurrent, Scan};

use super::kernel::Geometry;
use super::{ScanKernel, ScanShape};
use crate::Precision;
use crate::device::DeviceTraits;

/// The token counts that get a kernel of their own. Each serves the counts down to the one before it, and the last
/// serves all above it too.
pub(super) const RUNGS: [u32; 2] = [1, 512];

/// No subgroup is narrower, so shuffles among this many lanes are right at whatever width runs.
const NARROWEST_SUBGROUP: u32 = 4;

#[derive(Clone, Copy, Debug)]
pub(super) struct Problem {
    /// It has been checked.
    pub shape: ScanShape,
    pub tokens: u32,
    pub precision: Precision,
}

impl Problem {
    pub fn scan(&self) -> Scan {
        Scan {
            state_size: self.shape.state_size as u32,
            head_size: self.shape.head_size.max(1) as u32,
            group_rows: self.shape.group_rows().max(1) as u32,
            rate_per_element: self.shape.a_per_element,
            // With one decay for a whole head, accuracy costs nothing.
            exact_decay: !self.shape.a_per_element || self.precision == Precision::Exact,
        }
    }

    pub fn best(&self, traits: &DeviceTraits) -> ScanKernel {
        self.recurrent(traits.subgroups, traits)
    }

    /// The kernel that needs nothing optional.
    pub fn baseline(&self, traits: &DeviceTraits) -> ScanKernel {
        self.recurrent(false, &traits.without_options())
    }

    /// One kernel of each kind that the device can run, the baseline first.
    pub fn variants(&self, traits: &DeviceTraits) -> Vec<ScanKernel> {
        vec![self.baseline(traits), self.best(traits)]
    }

    /// The largest geometry that fits, or else the smallest.
    fn recurrent(&self, subgroups: bool, traits: &DeviceTraits) -> ScanKernel {
        let scan = self.scan();
        let lanes = scan.state_size.div_ceil(4).next_power_of_two().min(32);
        let team_rows = 1 << scan.head_size.trailing_zeros().min(2);
        let teams = (128 / lanes).min(scan.group_rows.div_ceil(team_rows).next_power_of_two());
        let fold = if subgroups { lanes.min(NARROWEST_SUBGROUP) } else { 1 };
        let mut geometry = Recurrent { lanes, team_rows, teams, tile: self.tokens.min(16), fold };
        loop {
            let kernel = ScanKernel(Geometry::Recurrent(geometry));
            let lacks_memory = geometry.workgroup_bytes(&scan) > traits.workgroup_bytes;
            match geometry {
                _ if kernel.fits(self, traits) => return kernel,
                Recurrent { tile: 2.., .. } if lacks_memory => geometry.tile /= 2,
                Recurrent { teams: 2.., .. } => geometry.teams /= 2,
                Recurrent { team_rows: 2.., .. } => geometry.team_rows /= 2,
                _ => return kernel,
            }
        }
    }
}
