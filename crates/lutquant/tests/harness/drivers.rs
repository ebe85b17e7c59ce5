//! What adapts a context to its driver: the self-test, the tuner, the fallback to the baseline, and a lost device.

use std::time::Duration;

use lutquant::synthetic::Random;
use lutquant::{Context, Error, Format, Kernel, Matrix, Precision, Weights, reference};

use super::Result;
use super::cases::QUICK;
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

/// Destroys the device. What comes first afterwards has no earlier error to go by.
pub async fn check_loss(gpu: &Context) -> Result<Error> {
    let (weights, other) = (upload(gpu, QUICK, &SHAPE).await?, upload(gpu, QUICK, &[3, 96]).await?);
    let (op, x) = (gpu.matmul(&weights).prepare().await?, gpu.create_buffer(&[1.0f32; SHAPE[1]]).await?);
    let y = gpu.create_buffer(&[0.0f32; SHAPE[0]]).await?;
    let (call, mut unfinished) = (op.bind(&x, &y, 1)?, gpu.begin_upload(weights.descriptor()).await?);
    gpu.device().destroy();

    let (submitted, prepared) = futures_util::future::join(gpu.submit(&call), gpu.matmul(&weights).prepare()).await;
    let errors = [
        submitted.err(),
        prepared.err(),
        gpu.matmul(&other).bias(&[1.0; 3][..]).prepare().await.err(),
        gpu.create_buffer(&[1u8; 5]).await.err(),
        op.bind(&x, &y, 1).err(),
        gpu.read::<f32>(&y).await.err(),
        upload(gpu, QUICK, &SHAPE).await.err(),
        unfinished.write(&blocks(QUICK, &SHAPE)).await.err(),
        gpu.multiply(&weights, &[1.0; SHAPE[1]]).await.err(),
        gpu.self_test(&[]).await.err(),
    ];
    assert!(errors.iter().all(|error| matches!(error, Some(Error::DeviceLost))), "{errors:#?}");
    assert!(matches!(unfinished.finish().await, Err(Error::Unsupported { .. })), "an upload with a hole finished");
    Ok(Error::DeviceLost)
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
