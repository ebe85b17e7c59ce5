//! The kernel of scan/recurrent.wgsl, which describes its geometry.

use lutquant_shaders::Shader;

use super::kernel::{AnyKernel, ScanKind};
use super::problem::ScanArgs;
use super::{ScanKernel, ScanProblem};
use crate::device::{DeviceTraits, Feature, MULTIPROCESSORS};
use crate::ops::{KernelKind, Problem};

/// No subgroup is narrower, so shuffles among this many threads are right at whatever width runs.
const NARROWEST_SUBGROUP: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Recurrent {
    team_threads: u32,
    team_rows: u32,
    teams: u32,
    step_tokens: u32,
    fold: u32,
    binds_initial: bool,
}

impl Recurrent {
    /// The preferred geometry, cut down until it fits or can get no smaller.
    pub fn choose(problem: &ScanProblem, device: &DeviceTraits) -> ScanKernel {
        let mut geometry = Self::preferred(problem, device);
        loop {
            let kernel = ScanKernel(AnyKernel::Recurrent(geometry));
            let lacks_memory = geometry.workgroup_bytes(problem) > device.workgroup_bytes;
            match geometry {
                _ if problem.fits(kernel, device) => return kernel,
                Self { step_tokens: 2.., .. } if lacks_memory => geometry.step_tokens -= 1,
                Self { teams: 2.., .. } => geometry.teams /= 2,
                Self { team_rows: 2.., .. } => geometry.team_rows /= 2,
                _ => return kernel,
            }
        }
    }

    fn preferred(problem: &ScanProblem, device: &DeviceTraits) -> Self {
        let (state_size, tokens) = (problem.state_size(), problem.tokens);
        // More state to a thread leaves fewer sums to reduce. With one token, or an `exp` for each element, more
        // threads matter more.
        let elements = if tokens == 1 || problem.shape.a_per_element || state_size <= 64 { 4 } else { 8 };
        let team_threads = state_size.div_ceil(elements).next_power_of_two().clamp(NARROWEST_SUBGROUP, 32);
        let team_rows = if problem.head_size().is_multiple_of(2) && state_size > 16 { 2 } else { 1 };
        let mut teams = 128 / team_threads;
        // Every workgroup stages all of B and C, so a GPU with room for long steps gets about one to a multiprocessor.
        if device.is_large && device.workgroup_bytes >= 32 << 10 && tokens > 1 {
            let spread = (problem.shape.rows() as u32).div_ceil(team_rows * MULTIPROCESSORS);
            teams = spread.clamp(teams, 4 * teams).next_multiple_of(32 / team_threads);
        }
        Self {
            team_threads,
            team_rows,
            teams: teams.min(problem.group_rows().div_ceil(team_rows).next_power_of_two()),
            step_tokens: tokens.min(if device.is_large { 16 } else { 8 }),
            fold: if device.subgroups { NARROWEST_SUBGROUP } else { 1 },
            binds_initial: device.subgroups && device.has_ninth_buffer,
        }
    }

    fn vectors(&self, problem: &ScanProblem) -> u32 {
        problem.state_size().div_ceil(4 * self.team_threads).max(1)
    }
}

impl KernelKind<ScanProblem> for Recurrent {
    fn name(&self) -> &'static str {
        if self.fold > 1 { "recurrent-subgroups" } else { "recurrent" }
    }

    fn geometry(&self) -> Vec<u32> {
        vec![self.team_threads, self.team_rows, self.teams, self.step_tokens, self.fold, self.binds_initial.into()]
    }

    fn needs(&self) -> &'static [Feature] {
        if self.fold > 1 { &[Feature::Subgroups] } else { &[] }
    }

    fn suits(&self, problem: &ScanProblem, device: &DeviceTraits) -> bool {
        problem.head_size().is_multiple_of(self.team_rows)
            && self.vectors(problem) <= 8
            && problem.can_stage(self.block_m(), device)
            && (device.has_ninth_buffer || !self.binds_initial)
    }

    fn threads(&self) -> u32 {
        self.teams * self.team_threads
    }

    fn workgroup_bytes(&self, problem: &ScanProblem) -> u32 {
        let Self { team_threads, team_rows, teams, step_tokens, fold, .. } = *self;
        let (lines, dt_x) = (2 * 16 * team_threads * self.vectors(problem), 16 * teams);
        let decays = step_tokens * teams;
        let partials = (step_tokens * team_rows).div_ceil(fold) * teams * (team_threads + fold);
        step_tokens * (lines + dt_x) + 4 * (decays.next_multiple_of(4) + partials.next_multiple_of(4))
    }

    fn shaders(&self, problem: &ScanProblem) -> Vec<Shader> {
        let shader = Shader::new::<ScanArgs>("scan/recurrent")
            .subgroups(self.fold > 1)
            .param("TEAMS", self.teams)
            .param("TEAM_THREADS", self.team_threads)
            .param("TEAM_ROWS", self.team_rows)
            .param("STEP_TOKENS", self.step_tokens)
            .param("FOLD", self.fold)
            .param("BINDS_INITIAL", self.binds_initial);
        problem.shaders(shader)
    }
}

impl ScanKind for Recurrent {
    fn block_m(&self) -> u32 {
        self.teams * self.team_rows
    }

    fn binds_initial(&self) -> bool {
        self.binds_initial
    }
}
