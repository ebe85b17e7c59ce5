use std::io;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use lutquant::reference::nmse;
use lutquant::{Context, DeviceRequest, Precision, wgpu};
use lutquant_llama::{Error, Model, ModelFile, Sampling, Source};
use xtask_models::Recipe;

/// The tests share two devices, so that each of the core's kernels is compiled once.
pub static AT_WEBGPU_LIMITS: LazyLock<Context> =
    LazyLock::new(|| DeviceRequest::new().webgpu_limits(true).open().wait());
pub static WITH_ALL_FEATURES: LazyLock<Context> = LazyLock::new(|| {
    // SAFETY: the token admits cooperative matrices, and lutquant uses only the shapes that the adapter lists.
    DeviceRequest::new().experimental_features(unsafe { wgpu::ExperimentalFeatures::enabled() }).open().wait()
});

/// For the same reason, most models are loaded with these.
pub const CONTEXT: usize = 160;
pub const BATCH: usize = 32;

pub trait Wait<T, E: std::fmt::Debug>: Future<Output = Result<T, E>> + Sized {
    #[track_caller]
    fn wait(self) -> T {
        pollster::block_on(self).unwrap()
    }

    #[track_caller]
    fn fail(self) -> E {
        pollster::block_on(self).map(drop).unwrap_err()
    }
}

impl<T, E: std::fmt::Debug, F: Future<Output = Result<T, E>>> Wait<T, E> for F {}

#[derive(Clone)]
pub struct Bytes(pub Arc<Vec<u8>>);

impl Source for Bytes {
    fn length(&self) -> u64 {
        self.0.len() as u64
    }

    async fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        Ok(self.0[range.start as usize..range.end as usize].to_vec())
    }
}

pub async fn open(bytes: Vec<u8>) -> Result<ModelFile, Error> {
    ModelFile::from_sources(vec![Bytes(bytes.into())]).await
}

pub fn tiny(name: &str) -> ModelFile {
    open(Recipe::tiny(name).bytes()).wait()
}

pub async fn load(file: &ModelFile) -> Result<Model, Error> {
    Model::builder(&AT_WEBGPU_LIMITS, file).context(CONTEXT).batch(BATCH).precision(Precision::Exact).load().await
}

pub fn random_tokens(count: usize) -> Vec<u32> {
    let mut random = lutquant::synthetic::Random(5);
    (0..count).map(|_| random.below(256) as u32).collect()
}

pub fn greedy(model: &mut Model, prompt: &[u32], count: usize) -> Vec<u32> {
    let mut generation = model.generate(prompt, count, Sampling::default()).unwrap();
    std::iter::from_fn(|| generation.next().wait()).collect()
}

/// The logits after `tokens`, with nothing taken from the cache.
pub fn fresh_logits(model: &mut Model, tokens: &[u32]) -> Vec<f32> {
    model.logits(&[tokens[0] + 1], 1).wait();
    model.logits(tokens, 1).wait()
}

/// Kernels for different numbers of tokens sum in different orders.
#[track_caller]
pub fn assert_same_logits(actual: &[f32], expected: &[f32]) {
    let error = nmse(actual, expected);
    assert!(error < 1e-9, "the normalised mean squared error is {error:e}");
}
