use std::fmt;

use lutquant_shaders::compose::Shader;
use lutquant_shaders::ssm::{Chunked, Recurrent, Scan};

use super::choose::Problem;
use crate::Precision;
use crate::device::DeviceTraits;

/// One way to compute a scan. [`ScanBuilder::kernels`](crate::ScanBuilder::kernels) lists those that suit an op.
///
/// It prints as a name and its geometry. That text is for people, and may change in any release.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ScanKernel(pub(super) Geometry);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Geometry {
    Recurrent(Recurrent),
    Chunked(Chunked),
}

impl ScanKernel {
    /// The kind of kernel, without its geometry, such as `recurrent-subgroups`.
    pub fn name(&self) -> &'static str {
        match self.0 {
            Geometry::Recurrent(Recurrent { fold: 1, .. }) => "recurrent",
            Geometry::Recurrent(_) => "recurrent-subgroups",
            Geometry::Chunked(_) => "chunked",
        }
    }

    /// Whether it needs cooperative matrices. Any other but the baseline needs only subgroups.
    pub(crate) fn is_cooperative(&self) -> bool {
        matches!(self.0, Geometry::Chunked(_))
    }

    pub(super) fn rows(&self) -> u32 {
        match self.0 {
            Geometry::Recurrent(recurrent) => recurrent.rows(),
            Geometry::Chunked(chunked) => chunked.rows,
        }
    }

    pub(super) fn compose(&self, scan: &Scan) -> Shader {
        match self.0 {
            Geometry::Recurrent(recurrent) => recurrent.compose(scan),
            Geometry::Chunked(chunked) => chunked.compose(scan),
        }
    }

    pub(super) fn workgroup_bytes(&self, scan: &Scan) -> u32 {
        match self.0 {
            Geometry::Recurrent(recurrent) => recurrent.workgroup_bytes(scan),
            Geometry::Chunked(chunked) => chunked.workgroup_bytes(scan),
        }
    }

    /// Whether the kernel can compute the problem on the device.
    pub(super) fn fits(&self, problem: &Problem, traits: &DeviceTraits) -> bool {
        let scan = problem.scan();
        let (is_possible, threads) = match self.0 {
            Geometry::Recurrent(recurrent) => (
                (recurrent.fold == 1 || traits.subgroups)
                    && scan.head_size.is_multiple_of(recurrent.team_rows)
                    && recurrent.vectors(&scan) <= 8,
                recurrent.threads(),
            ),
            Geometry::Chunked(chunked) => (
                traits.cooperative_side == Some(chunked.side)
                    // Its 8 × 8 form is known to work only with subgroups of 8.
                    && (chunked.side == 16 || traits.subgroup_widths[1] == chunked.side)
                    && problem.precision == Precision::Fast
                    && !scan.rate_per_element
                    && scan.head_size.is_multiple_of(chunked.rows)
                    && chunked.threads.is_multiple_of(traits.subgroup_widths[1]),
                chunked.threads,
            ),
        };
        // A block's state must fit the workspace, beside a token's outputs and the padding between them.
        let block_bytes = 4 * u64::from(self.rows() * (scan.state_size + 1) + 1) + 3 * traits.binding_alignment;
        is_possible
            && threads <= traits.max_threads
            && self.workgroup_bytes(&scan) <= traits.workgroup_bytes
            && block_bytes <= traits.binding_bytes
    }
}

impl fmt::Display for ScanKernel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Geometry::Recurrent(Recurrent { lanes, team_rows, teams, tile, fold }) => {
                write!(formatter, "{}:{lanes}.{team_rows}.{teams}.{tile}.{fold}", self.name())
            }
            Geometry::Chunked(Chunked { side, threads, rows, chunk }) => {
                write!(formatter, "{}:{side}.{threads}.{rows}.{chunk}", self.name())
            }
        }
    }
}

impl fmt::Debug for ScanKernel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
