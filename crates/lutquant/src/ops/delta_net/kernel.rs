//! The kernels of delta_net/token.wgsl and delta_net/prompt.wgsl, which describe their geometry.

use std::fmt;

use lutquant_shaders::Shader;

use super::problem::{DeltaNetArgs, DeltaNetProblem};
use crate::call::copy_shader;
use crate::device::{DeviceTraits, Feature};
use crate::ops::sequences::{head_pairs, staging_bytes};
use crate::ops::{KernelKind, Problem};

/// The most vectors of state that a thread holds, beside as many of k and of q.
const MAX_VECTORS: u32 = 4;

/// One way to compute a Gated DeltaNet. [`DeltaNetBuilder::kernels`](crate::DeltaNetBuilder::kernels) lists those that
/// suit an op.
///
/// It prints as a name and its geometry. That text is for people, and may change in any release.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DeltaNetKernel {
    pub(super) teams: u32,
    team_threads: u32,
    /// None for the kernel that stages nothing.
    step_tokens: Option<u32>,
    has_subgroups: bool,
}

impl DeltaNetKernel {
    /// The kind of kernel, without its geometry, such as `prompt-subgroups`.
    pub fn name(&self) -> &'static str {
        match (self.step_tokens, self.has_subgroups) {
            (None, false) => "token",
            (None, true) => "token-subgroups",
            (Some(_), false) => "prompt",
            (Some(_), true) => "prompt-subgroups",
        }
    }

    /// The preferred geometry, cut down until it fits or can get no smaller.
    pub(super) fn choose(problem: &DeltaNetProblem, device: &DeviceTraits) -> Self {
        let (size, is_prompt) = (problem.head_size(), problem.tokens > 1);
        // Small teams have little to sum. With one token, more threads matter more, if they can sum by shuffles.
        let vectors = if is_prompt || !device.subgroups { MAX_VECTORS } else { 2 };
        let team_threads = size.div_ceil(4 * vectors).next_power_of_two().min(32);
        let mut kernel = Self {
            teams: (256 / team_threads).min(size.next_power_of_two()),
            team_threads,
            step_tokens: is_prompt.then_some(if device.is_large { 32 } else { 8 }),
            has_subgroups: device.subgroups,
        };
        while !problem.fits(kernel, device) {
            let lacks_memory = kernel.workgroup_bytes(problem) > device.workgroup_bytes;
            match kernel {
                Self { step_tokens: Some(tokens @ 2..), .. } if lacks_memory => kernel.step_tokens = Some(tokens / 2),
                Self { teams: 2.., .. } => kernel.teams /= 2,
                _ => break,
            }
        }
        kernel
    }

    fn vectors(&self, problem: &DeltaNetProblem) -> u32 {
        problem.head_size().div_ceil(4 * self.team_threads)
    }
}

impl KernelKind<DeltaNetProblem> for DeltaNetKernel {
    fn name(&self) -> &'static str {
        self.name()
    }

    fn geometry(&self) -> Vec<u32> {
        [self.team_threads, self.teams].into_iter().chain(self.step_tokens).collect()
    }

    fn needs(&self) -> &'static [Feature] {
        if self.has_subgroups { &[Feature::Subgroups] } else { &[] }
    }

    fn suits(&self, problem: &DeltaNetProblem, device: &DeviceTraits) -> bool {
        let can_stage = staging_bytes(self.teams, problem.head_size(), 1, device) <= device.binding_bytes;
        can_stage && self.vectors(problem) <= MAX_VECTORS
    }

    fn threads(&self) -> u32 {
        self.teams * self.team_threads
    }

    fn workgroup_bytes(&self, problem: &DeltaNetProblem) -> u32 {
        let (tokens, line) = (self.step_tokens.unwrap_or(0), 16 * self.team_threads * self.vectors(problem));
        let [partials, factors, v_or_y] =
            [8 * self.threads(), 20 * tokens, 4 * tokens * self.teams].map(|bytes| bytes.next_multiple_of(16));
        partials + factors + 2 * (tokens * line + v_or_y)
    }

    fn shaders(&self, problem: &DeltaNetProblem) -> Vec<Shader> {
        let shader = match self.step_tokens {
            None => Shader::new::<DeltaNetArgs>("delta_net/token"),
            Some(tokens) => Shader::new::<DeltaNetArgs>("delta_net/prompt").param("STEP_TOKENS", tokens),
        };
        let shader = (shader.subgroups(self.has_subgroups))
            .param("TEAMS", self.teams)
            .param("TEAM_THREADS", self.team_threads)
            .param("GROUP_ROWS", problem.head_size())
            .param("KEY_HEADS", problem.shape.key_heads.max(1) as u32)
            .param("HEAD_PAIRS", head_pairs(problem.shape.value_heads));
        vec![shader, copy_shader()]
    }
}

impl fmt::Display for DeltaNetKernel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self as &dyn KernelKind<DeltaNetProblem>, formatter)
    }
}

impl fmt::Debug for DeltaNetKernel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
