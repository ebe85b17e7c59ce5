//! Keeps the GPU busy, but only just: an app's own frames wait behind whatever we have submitted.

use std::collections::VecDeque;

use futures_util::FutureExt;
use futures_util::future::maybe_done;
use lutquant::Context;
use lutquant::wgpu::Buffer;

use super::Stage;
use crate::error::Result;
use crate::gpu::scoped;
use crate::tasks::BoxFuture;

/// Submissions that are under way. Each ends by sending the first of the batch's tokens to the host.
pub struct Queue {
    gpu: Context,
    tokens: Buffer,
    in_flight: VecDeque<BoxFuture<'static, Result<u32>>>,
}

impl Queue {
    pub fn new(gpu: &Context, tokens: &Buffer) -> Self {
        Self { gpu: gpu.clone(), tokens: tokens.clone(), in_flight: VecDeque::new() }
    }

    /// `end` is the position at which the batch ends.
    pub fn submit<'a>(&mut self, stages: impl IntoIterator<Item = &'a Stage>, end: usize) {
        let (gpu, tokens) = (self.gpu.clone(), self.tokens.clone());
        let verdict = scoped(&gpu, "running the model", || {
            let mut encoder = gpu.device().create_command_encoder(&Default::default());
            let mut pass = encoder.begin_compute_pass(&Default::default());
            stages.into_iter().for_each(|stage| stage.record_until(&mut pass, Some(end)));
            drop(pass);
            gpu.queue().submit([encoder.finish()]);
        });
        // A read takes its place in the device's queue when it is first polled, which must be now.
        let mut token = Box::pin(maybe_done(async move { gpu.read::<u32>(tokens.slice(..4)).await }));
        token.as_mut().now_or_never();
        self.in_flight.push_back(Box::pin(async move {
            verdict.await?;
            token.as_mut().await;
            Ok(token.as_mut().take_output().expect("it has been awaited")?[0])
        }));
    }

    /// Waits until at most `left` submissions are under way, and returns the token of the last that it waited for.
    pub async fn wait(&mut self, left: usize) -> Result<Option<u32>> {
        let mut token = None;
        for submission in self.in_flight.drain(..self.in_flight.len().saturating_sub(left)) {
            token = Some(submission.await?);
        }
        Ok(token)
    }
}
