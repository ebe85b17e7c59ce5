//! Runs one kernel against another on the same weights and random inputs.

use std::time::Duration;

use web_time::Instant;

use super::Subject;
use crate::device::scoped;
use crate::error::Result;
use crate::synthetic::Random;
use crate::{Call, Context, Error, Kernel, Precision, Weights, reference};

/// Long enough that submitting and waiting, up to half a millisecond, hardly count.
const LEAST_RUN: Duration = Duration::from_millis(8);
const MOST_REPEATS: usize = 1024;
/// These outgrow any cache for all but small matrices.
const MOST_TENSORS: usize = 16;
/// The results that are compared, from each end of the output.
const COMPARED_BYTES: u64 = 1 << 18;

pub(super) struct Trial {
    context: Context,
    subject: Subject,
    x: wgpu::Buffer,
    ids: wgpu::Buffer,
    y: wgpu::Buffer,
    /// From the baseline kernel.
    expected: Vec<f32>,
    champion: Vec<Call>,
    repeats: usize,
}

impl Trial {
    pub async fn new(context: &Context, mut subject: Subject) -> Result<Self> {
        subject.weights.truncate(MOST_TENSORS);
        subject.weights.iter().try_for_each(|weights| context.ensure_owns("the matrix", weights.context()))?;
        let shape = subject.weights[0].descriptor();
        let columns = subject.columns as u64;
        let outputs = columns.saturating_mul(subject.slots.unwrap_or(shape.matrices()) as u64);
        let inputs = if subject.slots.is_some() { columns } else { outputs };
        // The device refuses sizes that are out of all proportion, before the host allocates as much.
        let y = context.create_zeroed_buffer(outputs.saturating_mul(4 * shape.rows() as u64)).await?;
        drop(context.create_zeroed_buffer(inputs.saturating_mul(4 * shape.row_length() as u64)).await?);
        let mut random = Random(1);
        let x = context.create_buffer(&random.values(inputs as usize * shape.row_length())).await?;
        let ids: Vec<u32> = (0..outputs).map(|_| random.below(shape.matrices()) as u32).collect();
        let ids = context.create_buffer(&ids).await?;

        let mut trial = Self {
            context: context.clone(),
            subject,
            x,
            ids,
            y,
            expected: Vec::new(),
            champion: Vec::new(),
            repeats: 1,
        };
        let baseline = trial.bind_all(trial.subject.problem.baseline(&context.traits())).await?;
        trial.expected = trial.result_of(&baseline).await?;
        Ok(trial)
    }

    pub fn fits(&self, kernel: Kernel) -> bool {
        kernel.fits(&self.subject.problem.rows, self.subject.problem.precision, &self.context.traits())
    }

    /// A call for each tensor, or none if the driver refuses the kernel.
    pub async fn prepare(&self, kernel: Kernel) -> Result<Option<Vec<Call>>> {
        match self.bind_all(kernel).await {
            Err(Error::Device { .. }) => Ok(None),
            other => other.map(Some),
        }
    }

    /// As [`Self::prepare`], and none either if the kernel's result is wrong.
    pub async fn entrant(&self, kernel: Kernel) -> Result<Option<Vec<Call>>> {
        match self.prepare(kernel).await? {
            Some(calls) if self.is_right(&calls).await? => Ok(Some(calls)),
            _ => Ok(None),
        }
    }

    pub async fn is_right(&self, calls: &[Call]) -> Result<bool> {
        let bound = if self.subject.problem.precision == Precision::Exact { 1e-9 } else { 1e-3 };
        Ok(reference::nmse(&self.result_of(calls).await?, &self.expected) <= bound)
    }

    /// Makes `kernel` the one to beat.
    pub async fn crown(&mut self, kernel: Kernel) -> Result<()> {
        self.champion = self.bind_all(kernel).await?;
        while self.repeats < MOST_REPEATS && self.time(&self.champion).await? < LEAST_RUN {
            self.repeats *= 2;
        }
        Ok(())
    }

    /// The time of one product.
    pub async fn champion_time(&self) -> Result<Duration> {
        Ok(self.time(&self.champion).await? / self.repeats as u32)
    }

    /// The challenger's time over the champion's. They take turns, because a GPU's clock drifts with its load.
    pub async fn ratio(&self, challenger: &[Call]) -> Result<f64> {
        let mut ratios = [0.0; 3];
        for ratio in &mut ratios {
            let champion = self.time(&self.champion).await?;
            *ratio = self.time(challenger).await?.as_secs_f64() / champion.as_secs_f64();
            if *ratio > 2.0 {
                return Ok(*ratio);
            }
        }
        ratios.sort_by(f64::total_cmp);
        // A clock too coarse to tell gives no number, and no win.
        Ok(if ratios[1] > 0.0 { ratios[1] } else { 1.0 })
    }

    async fn bind_all(&self, kernel: Kernel) -> Result<Vec<Call>> {
        crate::prepare_all(self.subject.weights.iter().map(|weights| self.bind(weights, kernel))).await
    }

    async fn bind(&self, weights: &Weights, kernel: Kernel) -> Result<Call> {
        let Subject { problem, slots, columns, .. } = self.subject;
        if let Some(slots) = slots {
            let op =
                self.context.experts(weights, slots).max_columns(columns).precision(problem.precision).kernel(kernel);
            return op.prepare().await?.bind(&self.x, &self.ids, &self.y, columns);
        }
        let op = self.context.matmul(weights).max_columns(columns).precision(problem.precision).kernel(kernel);
        op.prepare().await?.bind(&self.x, &self.y, columns)
    }

    async fn result_of(&self, calls: &[Call]) -> Result<Vec<f32>> {
        let cleared = scoped(self.context.device(), "tuning", || {
            let mut encoder = self.context.device().create_command_encoder(&Default::default());
            encoder.clear_buffer(&self.y, 0, None);
            self.context.queue().submit([encoder.finish()]);
        });
        cleared.await?;
        self.context.submit(&calls[0]).await?;
        let bytes = COMPARED_BYTES.min(self.y.size());
        let start: Vec<f32> = self.context.read(self.y.slice(..bytes)).await?;
        Ok([start, self.context.read(self.y.slice(self.y.size() - bytes..)).await?].concat())
    }

    /// The GPU's time for `self.repeats` products. Recording them is not part of it.
    async fn time(&self, calls: &[Call]) -> Result<Duration> {
        let started = scoped(self.context.device(), "tuning", || {
            let mut encoder = self.context.device().create_command_encoder(&Default::default());
            let mut pass = encoder.begin_compute_pass(&Default::default());
            calls.iter().cycle().take(self.repeats).for_each(|call| call.record(&mut pass));
            drop(pass);
            let (commands, started) = (encoder.finish(), Instant::now());
            self.context.queue().submit([commands]);
            started
        });
        let started = started.await?;
        self.context.read::<u32>(self.y.slice(..4)).await?;
        Ok(started.elapsed())
    }
}
