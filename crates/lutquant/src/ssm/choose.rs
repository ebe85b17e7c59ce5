//! Which kernel computes a scan: a pure function of its shape and the device.

use lutquant_shaders::ssm::{Chunked, Recurrent, Scan};

use super::kernel::Geometry;
use super::{ScanKernel, ScanShape};
use crate::Precision;
use crate::device::{DeviceTraits, MULTIPROCESSORS};

/// The token counts that get a kernel of their own. Each serves the counts down to the one before it, and the last
/// serves all above it too.
pub(crate) const RUNGS: [u32; 3] = [1, 128, 512];

/// No subgroup is narrower, so shuffles among this many lanes are right at whatever width runs.
const NARROWEST_SUBGROUP: u32 = 4;

/// Anything smaller is slower than the recurrent kernel, as is this on short prompts.
const FULL_CHUNKED: Geometry = Geometry::Chunked(Chunked { side: 16, threads: 512, rows: 32, chunk: 32 });

#[derive(Clone, Copy, Debug)]
pub(crate) struct Problem {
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
        // A chunk's time hardly depends on the state's size or on the rows, so it pays only when both are large.
        let chunks_pay = traits.is_large && self.shape.state_size > 96 && self.shape.rows() >= 3072;
        let chunked = self.chunked(traits).filter(|kernel| chunks_pay && kernel.0 == FULL_CHUNKED);
        chunked.unwrap_or_else(|| self.recurrent(traits.subgroups, traits))
    }

    /// The kernel that needs nothing optional.
    pub fn baseline(&self, traits: &DeviceTraits) -> ScanKernel {
        self.recurrent(false, &traits.without_options())
    }

    /// One kernel of each kind that the device can run, the baseline first.
    pub fn variants(&self, traits: &DeviceTraits) -> Vec<ScanKernel> {
        let optional = [traits.subgroups.then(|| self.recurrent(true, traits)), self.chunked(traits)];
        [self.baseline(traits)].into_iter().chain(optional.into_iter().flatten()).collect()
    }

    fn chunked(&self, traits: &DeviceTraits) -> Option<ScanKernel> {
        let side = traits.cooperative_side.filter(|_| self.tokens > 128)?;
        let small = Geometry::Chunked(Chunked { side, threads: 128, rows: 16, chunk: 16 });
        [FULL_CHUNKED, small].into_iter().map(ScanKernel).find(|kernel| kernel.fits(self, traits))
    }

    /// The preferred geometry, cut down until it fits or can get no smaller.
    fn recurrent(&self, subgroups: bool, traits: &DeviceTraits) -> ScanKernel {
        let (scan, mut geometry) = (self.scan(), self.preferred_recurrent(subgroups, traits));
        loop {
            let kernel = ScanKernel(Geometry::Recurrent(geometry));
            let lacks_memory = geometry.workgroup_bytes(&scan) > traits.workgroup_bytes;
            match geometry {
                _ if kernel.fits(self, traits) => return kernel,
                Recurrent { tile: 2.., .. } if lacks_memory => geometry.tile -= 1,
                Recurrent { teams: 2.., .. } => geometry.teams /= 2,
                Recurrent { team_rows: 2.., .. } => geometry.team_rows /= 2,
                _ => return kernel,
            }
        }
    }

    fn preferred_recurrent(&self, subgroups: bool, traits: &DeviceTraits) -> Recurrent {
        let scan = self.scan();
        // More elements to a thread leave fewer sums to fold. With one token, or an `exp` each, threads matter more.
        let elements = if self.tokens == 1 || scan.rate_per_element || scan.state_size <= 64 { 4 } else { 8 };
        let lanes = scan.state_size.div_ceil(elements).next_power_of_two().clamp(NARROWEST_SUBGROUP, 32);
        let team_rows = if scan.head_size.is_multiple_of(2) && scan.state_size > 16 { 2 } else { 1 };
        let mut teams = 128 / lanes;
        // Every workgroup stages all of B and C, so a GPU with room for long tiles gets about one to a multiprocessor.
        if traits.is_large && traits.workgroup_bytes >= 32 << 10 && self.tokens > 1 {
            let spread = (self.shape.rows() as u32).div_ceil(team_rows * MULTIPROCESSORS);
            teams = spread.clamp(teams, 4 * teams).next_multiple_of(32 / lanes);
        }
        Recurrent {
            lanes,
            team_rows,
            teams: teams.min(scan.group_rows.div_ceil(team_rows).next_power_of_two()),
            tile: self.tokens.min(if traits.is_large { 16 } else { 8 }),
            fold: if subgroups { NARROWEST_SUBGROUP } else { 1 },
        }
    }
}
