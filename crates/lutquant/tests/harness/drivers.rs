//! What adapts a context to its driver: the self-test, the tuner, and the fallback to the baseline.

use std::time::Duration;

use lutquant::synthetic::Random;
use lutquant::{Context, Format, Kernel, Matrix, Precision, Weights, reference};

use super::Result;
use super::matmul::Case;

pub const SHAPE: [usize; 2] = [48, 256];

/// Returns the verdict.
pub async fn check_self_test(gpu: &Context, format: Format) -> Result<String> {
    let verdict = gpu.self_test(&[format]).await?;
    assert!(verdict.passed() && verdict.is_usable() && verdict.demoted().is_empty(), "{verdict}");
    Ok(verdict.to_string())
}

/// Leaves the profile in use on `gpu`, and returns its kernel for matmul.
pub async fn check_tuner(gpu: &Context, format: Format) -> Result<Kernel> {
    let (weights, experts) = (upload(gpu, format, &SHAPE).await?, upload(gpu, format, &[4, 16, 64]).await?);
    let tuner = gpu.tuner().op(&gpu.matmul(&weights)).op(&gpu.matmul(&weights)).op(&gpu.experts(&experts, 2));
    let profile = tuner.budget(Duration::from_secs(2)).run().await?;
    assert_eq!(profile.entries().iter().map(|tuned| tuned.shape()).collect::<Vec<_>>(), [SHAPE, [16, 64]]);
    assert_eq!(gpu.use_profile(&profile.to_string()), 2);
    assert_eq!(gpu.matmul(&weights).prepare().await?.kernel(1), profile.entries()[0].kernel());
    assert_eq!(gpu.experts(&experts, 2).prepare().await?.kernel(1), profile.entries()[1].kernel());
    check_multiply(gpu, format).await?;
    Ok(profile.entries()[0].kernel())
}

/// From now on, shaders that hold `text` fail to compile on `gpu`. Returns the baseline, which must run instead.
pub async fn check_fallback(gpu: &Context, case: &Case, text: &'static str) -> Result<Kernel> {
    gpu.sabotage_shaders(text);
    let trial = case.on(gpu).await?;
    let (kernel, _) = trial.check(Precision::Fast, None).await?;
    assert_eq!((kernel, kernel.name()), (trial.baseline(), "f32"), "without `{text}`, for {case:?}");
    Ok(kernel)
}

/// Checks the kernel that the context now chooses for [`SHAPE`].
pub async fn check_multiply(gpu: &Context, format: Format) -> Result<()> {
    let (weights, x) = (upload(gpu, format, &SHAPE).await?, Random(2).values(SHAPE[1]));
    let expected = reference::matmul(&Matrix::new(format, &SHAPE, &blocks(format, &SHAPE))?, &x, 1)?;
    let error = reference::nmse(&gpu.multiply(&weights, &x).await?, &expected);
    assert!(error <= 2e-4, "the NMSE is {error:e}");
    Ok(())
}

pub async fn upload(gpu: &Context, format: Format, shape: &[usize]) -> Result<Weights> {
    gpu.upload(&Matrix::new(format, shape, &blocks(format, shape))?).await
}

fn blocks(format: Format, shape: &[usize]) -> Vec<u8> {
    Random(1).blocks(format, shape.iter().product(), 0.01)
}
