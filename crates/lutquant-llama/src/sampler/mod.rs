//! Picks the next token on the GPU, since reading the logits back would halve the speed in a browser.
//!
//! highest.wgsl and pick.wgsl take the most likely token. To sample, draw.wgsl comes between them, after four rounds of
//! narrow.wgsl each for top-k and for top-p.

mod sampling;
#[cfg(test)]
mod tests;

use futures_util::future::try_join_all;
use lutquant::Context;
use lutquant::wgpu::{Buffer, ComputePass};
use lutquant_shaders::{Shader, Wgsl, uniform};
pub use sampling::Sampling;

use crate::error::Result;
use crate::gpu::{COMMON, Dispatch, Kernel, Resources, scoped, uniform_buffer, wgsl};

/// What is picked in place of a token if a logit is infinite or NaN.
pub const DAMAGED: u32 = u32::MAX;

const FILES: &[Wgsl] = &[
    COMMON,
    wgsl!("sampler", "candidates"),
    wgsl!("sampler", "draw"),
    wgsl!("sampler", "highest"),
    wgsl!("sampler", "narrow"),
    wgsl!("sampler", "pick"),
    wgsl!("sampler", "search"),
    wgsl!("sampler", "winners"),
];
pub const KERNELS: [&str; 4] = [
    "lutquant-llama/sampler/highest",
    "lutquant-llama/sampler/narrow",
    "lutquant-llama/sampler/draw",
    "lutquant-llama/sampler/pick",
];

const PART_TOKENS: usize = 2048;
const CANDIDATE_BYTES: u64 = 12;
/// As search.wgsl has them.
const DIGITS: u32 = 4;
const NO_ROUND: u32 = u32::MAX;
const RECORD_BYTES: u64 = 4 * (3 + 256);

uniform! {
    struct Round {
        index: u32,
        previous: u32,
        padding: [u32; 2],
    }
}

uniform! {
    struct Filters {
        temperature: f32,
        top_k: u32,
        top_p: f32,
        log_min_p: f32,
        seed: [u32; 2],
        padding: [u32; 2],
    }
}

/// What the sampler shares with the rest of a pass.
#[derive(Clone)]
pub struct Ports {
    /// A [`Batch`](crate::gpu::Batch), which moves on to the picked token.
    pub batch: Buffer,
    /// Those of the batch. The picked one replaces the first.
    pub tokens: Buffer,
    /// Those of one token.
    pub logits: Buffer,
}

pub struct Sampler {
    vocabulary: usize,
    ports: Ports,
    /// In the order of `KERNELS`.
    kernels: Vec<Kernel>,
    /// Each part's highest logit, and its draw.
    winners: [Buffer; 2],
    records: Buffer,
}

/// The dispatches for one [`Sampling`], with their workgroups.
pub struct Call(Vec<(Dispatch, usize)>);

impl Sampler {
    pub async fn prepare(resources: &Resources, vocabulary: usize, ports: Ports) -> Result<Self> {
        let kernels = try_join_all(KERNELS.map(|kernel| resources.kernel(shader(kernel, vocabulary)))).await?;
        let by_part = || resources.zeros(CANDIDATE_BYTES * vocabulary.div_ceil(PART_TOKENS) as u64);
        let winners = [by_part().await?, by_part().await?];
        let records = resources.zeros(2 * u64::from(DIGITS) * RECORD_BYTES).await?;
        Ok(Self { vocabulary, ports, kernels, winners, records })
    }

    pub async fn bind(&self, gpu: &Context, sampling: Sampling) -> Result<Call> {
        let Self { ports: Ports { batch, tokens, logits }, winners: [highest, drawn], records, .. } = self;
        let [find_highest, narrow, draw, pick] = [0, 1, 2, 3].map(|index| &self.kernels[index]);
        let parts = self.vocabulary.div_ceil(PART_TOKENS);
        let bind = || {
            let mut dispatches = vec![(find_highest.bind(gpu, &[logits, highest]), parts)];
            let is_greedy = sampling.temperature == 0.0 || sampling.top_k == 1;
            if !is_greedy {
                let (filters, mut previous) = (uniform_buffer(gpu, filters_of(sampling)), NO_ROUND);
                let round = |index: u32, previous: u32| uniform_buffer(gpu, Round { index, previous, padding: [0; 2] });
                let is_on = [(1..self.vocabulary).contains(&sampling.top_k), sampling.top_p < 1.0];
                for index in (0..2 * DIGITS).filter(|index| is_on[(index / DIGITS) as usize]) {
                    let args = round(index, std::mem::replace(&mut previous, index));
                    dispatches.push((narrow.bind(gpu, &[&args, &filters, logits, highest, records]), parts));
                }
                let args = round(NO_ROUND, previous);
                dispatches.push((draw.bind(gpu, &[&args, &filters, logits, highest, records, batch, drawn]), parts));
            }
            dispatches.push((pick.bind(gpu, &[batch, if is_greedy { highest } else { drawn }, tokens, records]), 1));
            Call(dispatches)
        };
        scoped(gpu, "binding the sampler", bind).await
    }
}

impl Call {
    pub fn record(&self, pass: &mut ComputePass<'_>) {
        self.0.iter().for_each(|(dispatch, workgroups)| dispatch.record(pass, [*workgroups, 1, 1]));
    }
}

pub fn shader(kernel: &'static str, vocabulary: usize) -> Shader {
    Shader::new::<Round>(kernel)
        .files(FILES)
        .param("VOCABULARY", vocabulary as u32)
        .param("PART_TOKENS", PART_TOKENS as u32)
}

fn filters_of(Sampling { temperature, top_k, top_p, min_p, seed }: Sampling) -> Filters {
    let (top_k, log_min_p) = (top_k.try_into().unwrap_or(u32::MAX), min_p.ln().max(f32::MIN));
    Filters { temperature, top_k, top_p, log_min_p, seed: [seed as u32, (seed >> 32) as u32], padding: [0; 2] }
}
