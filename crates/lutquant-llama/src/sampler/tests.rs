//! The sampler against one on the CPU. These tests fail where there is no adapter.

use std::sync::LazyLock;

use lutquant::DeviceRequest;
use lutquant::synthetic::Random;
use pollster::block_on;

use super::*;
use crate::gpu::Batch;

/// The last part is not full.
const VOCABULARY: usize = PART_TOKENS + 300;
const DRAWS: usize = 1500;

static RESOURCES: LazyLock<Resources> =
    LazyLock::new(|| Resources::new(&block_on(DeviceRequest::new().webgpu_limits(true).open()).unwrap()));

/// A few likely tokens in either part, of either sign, over a long tail.
fn logits() -> Vec<f32> {
    let mut logits: Vec<f32> = Random(1).values(VOCABULARY).into_iter().map(|draw| 2.0 * draw - 6.0).collect();
    for rank in 0..12 {
        logits[VOCABULARY - 1 - 199 * rank] = 1.5 - 0.3 * rank as f32;
    }
    logits
}

/// The tokens that are picked at `count` positions in a row.
fn draw(logits: &[f32], sampling: Sampling, count: usize) -> Vec<u32> {
    let (gpu, words) = (&RESOURCES.gpu, |count: usize| block_on(RESOURCES.zeros(4 * count as u64)).unwrap());
    let batch = uniform_buffer(gpu, Batch { position: 0, count: 1 });
    let ports = Ports { batch, tokens: words(1), logits: block_on(RESOURCES.filled(logits)).unwrap() };
    let sampler = block_on(Sampler::prepare(&RESOURCES, logits.len(), ports.clone())).unwrap();
    let (call, picked) = (block_on(sampler.bind(gpu, sampling)).unwrap(), words(count));
    let mut encoder = gpu.device().create_command_encoder(&Default::default());
    for index in 0..count as u64 {
        call.record(&mut encoder.begin_compute_pass(&Default::default()));
        encoder.copy_buffer_to_buffer(&ports.tokens, 0, &picked, 4 * index, 4);
    }
    gpu.queue().submit([encoder.finish()]);
    block_on(gpu.read(picked.slice(..4 * count as u64))).unwrap()
}

/// The tokens that a plain sampler keeps, most likely first, with their probabilities.
fn distribution(logits: &[f32], sampling: Sampling) -> Vec<(u32, f64)> {
    let mut kept: Vec<(u32, f64)> = (0..).zip(logits.iter().map(|&logit| f64::from(logit).exp())).collect();
    kept.sort_by(|a, b| b.1.total_cmp(&a.1));
    if sampling.top_k > 0 {
        kept.truncate(sampling.top_k);
    }
    let total = |kept: &[(u32, f64)]| kept.iter().map(|&(_, weight)| weight).sum::<f64>();
    let (goal, least, mut sum) = (f64::from(sampling.top_p) * total(&kept), f64::from(sampling.min_p) * kept[0].1, 0.0);
    kept.retain(|&(_, weight)| {
        let is_kept = (sum == 0.0 || sum < goal) && weight >= least;
        sum += weight;
        is_kept
    });
    kept.iter_mut().for_each(|(_, weight)| *weight = weight.powf(f64::from(sampling.temperature).recip()));
    kept.iter().map(|&(token, weight)| (token, weight / total(&kept))).collect()
}

/// Pearson's test, over classes of tokens that are each expected 20 times or more.
fn assert_distribution(sampling: Sampling) {
    let (expected, tokens) = (distribution(&logits(), sampling), draw(&logits(), sampling, DRAWS));
    assert!(tokens.iter().all(|token| expected.iter().any(|(kept, _)| kept == token)), "a token was not to be kept");
    let mut classes = vec![(0.0, 0.0)];
    for (token, probability) in expected {
        if classes.last().unwrap().0 >= 20.0 {
            classes.push((0.0, 0.0));
        }
        let (due, seen) = classes.last_mut().unwrap();
        (*due, *seen) =
            (*due + probability * DRAWS as f64, *seen + tokens.iter().filter(|&&drawn| drawn == token).count() as f64);
    }
    let statistic: f64 = classes.iter().map(|&(due, seen)| (seen - due).powi(2) / due.max(20.0)).sum();
    let freedom = classes.len() as f64 - 1.0;
    // Chance exceeds this in fewer than one of a thousand trials.
    assert!(
        freedom >= 2.0 && statistic < freedom + 4.0 * (2.0 * freedom).sqrt() + 4.0,
        "χ² is {statistic} at {freedom} degrees"
    );
}

#[test]
fn the_temperature_alone() {
    assert_distribution(Sampling::default().temperature(0.7));
    assert_distribution(Sampling::default().temperature(1.5).seed(u64::MAX));
}

#[test]
fn top_k_and_min_p() {
    assert_distribution(Sampling::default().temperature(2.0).top_k(8).seed(1));
    assert_distribution(Sampling::default().temperature(2.0).min_p(0.1).seed(2));
}

#[test]
fn top_p_applies_to_what_top_k_keeps_and_before_the_temperature() {
    assert_distribution(Sampling::default().temperature(3.0).top_k(40).top_p(0.85).min_p(0.01).seed(3));
}

/// At a huge temperature every token that is kept is as likely as the others, so all of them show.
#[test]
fn each_filter_keeps_exactly_its_tokens() {
    let hot = Sampling::default().temperature(1e4);
    let mut close = vec![-1.0; VOCABULARY];
    // These differ only in their last bits.
    (0..9).for_each(|rank| close[250 * rank] = f32::from_bits(7f32.to_bits() + 60 * rank as u32));
    for (logits, sampling) in
        [(logits(), hot.top_p(0.45)), (logits(), hot.top_p(0.0)), (logits(), hot.min_p(1.0)), (close, hot.top_k(6))]
    {
        let mut tokens = draw(&logits, sampling, 120);
        let mut kept: Vec<u32> = distribution(&logits, sampling).into_iter().map(|(token, _)| token).collect();
        [&mut tokens, &mut kept].into_iter().for_each(|tokens| tokens.sort_unstable());
        tokens.dedup();
        assert_eq!(tokens, kept, "{sampling:?}");
    }
}

#[test]
fn a_seed_gives_the_same_tokens_and_either_half_of_it_matters() {
    let with = |seed: u64| draw(&logits(), Sampling::default().temperature(1.0).top_p(0.9).seed(seed), 20);
    assert_eq!(with(5), with(5));
    assert!(with(5) != with(6) && with(5) != with(5 + (1 << 32)));
}

#[test]
fn greedy_takes_the_first_of_equal_logits() {
    let mut logits = vec![-5.0; VOCABULARY];
    [300, 44, VOCABULARY - 1].into_iter().for_each(|token| logits[token] = -2.0);
    assert_eq!(draw(&logits, Sampling::default(), 1), [44]);
    assert_eq!(draw(&logits, Sampling::default().temperature(1.0).top_k(1), 3), [44; 3]);
}

#[test]
fn a_logit_that_is_no_number_is_reported() {
    for (token, logit) in [(0, f32::NAN), (VOCABULARY - 1, f32::INFINITY), (700, f32::NEG_INFINITY)] {
        let mut logits = logits();
        logits[token] = logit;
        for sampling in [Sampling::default(), Sampling::default().temperature(1.0).top_k(5).top_p(0.5)] {
            assert_eq!(draw(&logits, sampling, 1), [DAMAGED]);
        }
    }
}

#[test]
fn the_rounds_are_what_the_host_takes_them_for() {
    KERNELS[1..3].iter().for_each(|kernel| lutquant_testkit::shaders::assert_matches_host(&shader(kernel, VOCABULARY)));
}
