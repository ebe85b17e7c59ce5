use std::fmt;

use lutquant_shaders::compose::Shader;
use lutquant_shaders::ssm::{Recurrent, Scan};

use super::choose::Problem;
use crate::device::DeviceTraits;

/// One way to compute a scan. [`ScanBuilder::kernels`](crate::ScanBuilder::kernels) lists those that suit an op.
///
/// It prints as a name and its geometry. That text is for people, and may change in any release.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ScanKernel(pub(super) Geometry);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Geometry {
    Recurrent(Recurrent),
}

impl ScanKernel {
    /// The kind of kernel, without its geometry, such as `recurrent-subgroups`.
    pub fn name(&self) -> &'static str {
        match self.0 {
            Geometry::Recurrent(Recurrent { fold: 1, .. }) => "recurrent",
            Geometry::Recurrent(_) => "recurrent-subgroups",
        }
    }

    pub(super) fn rows(&self) -> u32 {
        match self.0 {
            Geometry::Recurrent(recurrent) => recurrent.rows(),
        }
    }

    pub(super) fn compose(&self, scan: &Scan) -> Shader {
        match self.0 {
            Geometry::Recurrent(recurrent) => recurrent.compose(scan),
        }
    }

    /// Whether the kernel can compute the problem on the device.
    pub(super) fn fits(&self, problem: &Problem, traits: &DeviceTraits) -> bool {
        let scan = problem.scan();
        let (is_possible, threads, workgroup_bytes) = match self.0 {
            Geometry::Recurrent(recurrent) => (
                (recurrent.fold == 1 || traits.subgroups)
                    && scan.head_size.is_multiple_of(recurrent.team_rows)
                    && recurrent.vectors(&scan) <= 8,
                recurrent.threads(),
                recurrent.workgroup_bytes(&scan),
            ),
        };
        // A block's state must fit the workspace, beside a token's outputs and the padding between them.
        let block_bytes = 4 * u64::from(self.rows() * (scan.state_size + 1) + 1) + 3 * traits.binding_alignment;
        is_possible
            && threads <= traits.max_threads
            && workgroup_bytes <= traits.workgroup_bytes
            && block_bytes <= traits.binding_bytes
    }
}

impl fmt::Display for ScanKernel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Geometry::Recurrent(Recurrent { lanes, team_rows, teams, tile, fold }) => {
                write!(formatter, "{}:{lanes}.{team_rows}.{teams}.{tile}.{fold}", self.name())
            }
        }
    }
}

impl fmt::Debug for ScanKernel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
