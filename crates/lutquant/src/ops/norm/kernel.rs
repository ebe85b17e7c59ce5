//! The kernel of norm/rms.wgsl, which describes its geometry.

use lutquant_shaders::{Shader, uniform};

use super::reference::rms_norm;
use super::{NormGate, NormShape};
use crate::call::copy_shader;
use crate::device::DeviceTraits;
use crate::error::Result;
use crate::ops::{KernelKind, Problem};
use crate::reference::nmse;
use crate::synthetic::Random;
use crate::{Context, Format, Precision};

const MAX_THREADS: u32 = 256;
const MAX_HELD: u32 = 16;

uniform! {
    pub(super) struct NormArgs {
        x: [u32; 2],
        gates: [u32; 2],
        y: [u32; 2],
        first_group: u32,
        gains_stride: u32,
        is_in_place: u32,
        epsilon: f32,
    }
}

/// A shape that has been checked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NormProblem(pub NormShape);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct NormKernel {
    pub(super) teams: u32,
    team_threads: u32,
}

impl NormProblem {
    /// The groups and their length: at least 1 each, because the shader clamps to them.
    fn sizes(&self) -> [u32; 2] {
        [self.0.groups, self.0.group_length()].map(|size| size.max(1) as u32)
    }
}

impl Problem for NormProblem {
    type Kernel = NormKernel;

    fn kind(kernel: &NormKernel) -> &dyn KernelKind<Self> {
        kernel
    }

    fn kernels(&self, device: &DeviceTraits) -> Vec<NormKernel> {
        let ([groups, length], threads) = (self.sizes(), 1 << device.max_threads.min(MAX_THREADS).ilog2());
        let team_threads = length.div_ceil(4).next_power_of_two().min(threads);
        vec![NormKernel { teams: groups.min(threads / team_threads), team_threads }]
    }

    fn label(&self) -> String {
        "norm".into()
    }

    fn samples(_: &[Format]) -> Vec<Self> {
        vec![Self(NormShape::new(300, 0.125).groups(3).gate(NormGate::Before))]
    }

    async fn is_right(self, context: &Context, _: NormKernel) -> Result<bool> {
        let (Self(shape), columns, mut random) = (self, 5, Random(6));
        let [gains, x, gates] = [1, columns, columns].map(|count| random.values(count * shape.length));
        let op = context.rms_norm(shape, &gains).prepare().await?.with_gates(&context.create_buffer(&gates).await?);
        let y = context.create_buffer(&vec![f32::NAN; x.len()]).await?;
        context.submit(&op.bind(&context.create_buffer(&x).await?, &y, columns)?).await?;
        let expected = rms_norm(shape, &gains, &x, Some(&gates))?;
        Ok(nmse(&context.read(&y).await?, &expected) <= Precision::Exact.error_bound())
    }

    #[cfg(feature = "test-hooks")]
    fn catalogue(_: usize) -> Vec<Self> {
        let shape = |length: usize| NormShape::new(length, 1e-5);
        let gated = [shape(4096).groups(32).gate(NormGate::After), shape(9000).gate(NormGate::Before)];
        [shape(4096), shape(7).groups(7), shape(0)].into_iter().chain(gated).map(Self).collect()
    }
}

impl KernelKind<NormProblem> for NormKernel {
    fn name(&self) -> &'static str {
        "teams"
    }

    fn geometry(&self) -> Vec<u32> {
        vec![self.teams, self.team_threads]
    }

    fn threads(&self) -> u32 {
        self.teams * self.team_threads
    }

    fn workgroup_bytes(&self, _: &NormProblem) -> u32 {
        2 * (4 * self.threads()).next_multiple_of(16)
    }

    fn shaders(&self, problem: &NormProblem) -> Vec<Shader> {
        let [groups, length] = problem.sizes();
        let gate = match problem.0.gate {
            None => "NO_GATE",
            Some(NormGate::Before) => "BEFORE",
            Some(NormGate::After) => "AFTER",
        };
        let shader = Shader::new::<NormArgs>("norm/rms")
            .param("GROUPS", groups)
            .param("GROUP_LENGTH", length)
            .param("GATE", gate)
            .param("TEAMS", self.teams)
            .param("TEAM_THREADS", self.team_threads)
            .param("HELD", length.div_ceil(self.team_threads).min(MAX_HELD));
        vec![shader, copy_shader()]
    }
}
