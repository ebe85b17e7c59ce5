//! The search for one problem's fastest kernel. Candidates are timed against the best so far, on the same operands.

use std::time::Duration;

use web_time::Instant;
use wgpu::WasmNotSend;

use super::warm_up::WarmUp;
use crate::device::DeviceTraits;
use crate::error::Result;
use crate::ops::Problem;
use crate::{Call, Context, Error, Precision, prepare_all, reference};

/// A candidate must be this much faster, twice, so that noise does not make it the best.
const MARGIN: f64 = 0.97;
/// How many kernels compile together, between looks at the clock.
const BATCH: usize = 8;
/// Long enough that submitting and waiting, up to half a millisecond, hardly count.
const LEAST_RUN: Duration = Duration::from_millis(8);
const MOST_REPEATS: usize = 1024;
/// The results that are compared, from each end of the output.
const COMPARED_BYTES: u64 = 1 << 18;

/// A problem with its operands on the device: what an op provides in order to be tuned.
pub(crate) trait Workload {
    type Problem: Problem;

    fn problem(&self) -> Self::Problem;

    /// Where every call writes its results, as f32.
    fn output(&self) -> &wgpu::Buffer;

    /// Kernels worth trying, beside the problem's own and the neighbours of each best one.
    fn more_candidates(&self, device: &DeviceTraits) -> Vec<KernelOf<Self>>;

    /// Calls that are timed in turn.
    fn bind(&self, kernel: KernelOf<Self>) -> impl Future<Output = Result<Vec<Call>>> + WasmNotSend;
}

type KernelOf<W> = <<W as Workload>::Problem as Problem>::Kernel;

pub(super) struct Search<W: Workload> {
    context: Context,
    pub workload: W,
    /// From the baseline kernel.
    expected: Vec<f32>,
    pub default: KernelOf<W>,
    pub default_time: Duration,
    pub best: KernelOf<W>,
    best_calls: Vec<Call>,
    /// Of the best over the default.
    pub speedup: f64,
    /// The calls in one timed run.
    repeats: usize,
    seen: Vec<KernelOf<W>>,
    waiting: Vec<KernelOf<W>>,
}

impl<W: Workload> Search<W> {
    /// Times the default kernel, or the baseline if the default is refused or wrong.
    pub async fn new(context: &Context, workload: W, warm_up: &mut WarmUp) -> Result<Self> {
        let (problem, device) = (workload.problem(), context.traits());
        let (baseline, default) = (problem.baseline(&device), problem.best(&device));
        let mut search = Self {
            context: context.clone(),
            best_calls: workload.bind(baseline).await?,
            workload,
            expected: Vec::new(),
            default: baseline,
            default_time: Duration::ZERO,
            best: baseline,
            speedup: 1.0,
            repeats: 1,
            seen: Vec::new(),
            waiting: Vec::new(),
        };
        search.expected = search.result_of(&search.best_calls).await?;
        let (default, calls) = match search.bind(default).await? {
            Some(calls) if search.is_right(&calls).await? => (default, calls),
            _ => (baseline, search.best_calls.clone()),
        };
        (search.default, search.seen) = (default, vec![default]);
        search.make_best(default, calls).await?;
        search.enqueue(problem.kernels(&device));
        search.enqueue(search.workload.more_candidates(&device));
        search.warm_up(warm_up).await?;
        search.default_time = search.time(&search.best_calls).await? / search.repeats as u32;
        Ok(search)
    }

    pub fn is_done(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Tries the next batch of candidates.
    pub async fn advance(&mut self, has_time: &(impl Fn() -> bool + Sync), warm_up: &mut WarmUp) -> Result<()> {
        let batch: Vec<_> = self.waiting.drain(..if has_time() { BATCH.min(self.waiting.len()) } else { 0 }).collect();
        let bound = prepare_all(batch.iter().map(|&kernel| self.bind(kernel)).collect::<Vec<_>>()).await?;
        for (kernel, calls) in batch.into_iter().zip(bound) {
            let Some(calls) = calls.filter(|_| has_time()) else { continue };
            self.warm_up(warm_up).await?;
            if !self.is_right(&calls).await? || self.ratio(&calls).await? > MARGIN {
                continue;
            }
            let ratio = self.ratio(&calls).await?;
            if ratio <= MARGIN {
                self.speedup /= ratio;
                self.make_best(kernel, calls).await?;
            }
        }
        Ok(())
    }

    fn enqueue(&mut self, kernels: Vec<KernelOf<W>>) {
        for kernel in kernels {
            if self.workload.problem().fits(kernel, &self.context.traits()) && !self.seen.contains(&kernel) {
                self.seen.push(kernel);
                self.waiting.push(kernel);
            }
        }
    }

    async fn make_best(&mut self, kernel: KernelOf<W>, calls: Vec<Call>) -> Result<()> {
        (self.best, self.best_calls) = (kernel, calls);
        self.enqueue(W::Problem::kind(&kernel).neighbours());
        while self.repeats < MOST_REPEATS && self.time(&self.best_calls).await? < LEAST_RUN {
            self.repeats *= 2;
        }
        Ok(())
    }

    /// Gives nothing if the driver refuses the kernel.
    async fn bind(&self, kernel: KernelOf<W>) -> Result<Option<Vec<Call>>> {
        match self.workload.bind(kernel).await {
            Err(Error::Device { .. }) => Ok(None),
            other => other.map(Some),
        }
    }

    async fn is_right(&self, calls: &[Call]) -> Result<bool> {
        let bound = if self.workload.problem().precision() == Precision::Exact { 1e-9 } else { 1e-3 };
        Ok(reference::nmse(&self.result_of(calls).await?, &self.expected) <= bound)
    }

    async fn result_of(&self, calls: &[Call]) -> Result<Vec<f32>> {
        let (context, y) = (&self.context, self.workload.output());
        let cleared = context.scoped("tuning", || {
            let mut encoder = context.device().create_command_encoder(&Default::default());
            encoder.clear_buffer(y, 0, None);
            context.queue().submit([encoder.finish()]);
        });
        cleared.await?;
        context.submit(&calls[0]).await?;
        let bytes = COMPARED_BYTES.min(y.size());
        let start: Vec<f32> = context.read(y.slice(..bytes)).await?;
        Ok([start, context.read(y.slice(y.size() - bytes..)).await?].concat())
    }

    /// A candidate's time over the best's. They take turns, because a GPU's clock drifts with its load.
    async fn ratio(&self, candidate: &[Call]) -> Result<f64> {
        let mut ratios = [0.0; 3];
        for ratio in &mut ratios {
            let best = self.time(&self.best_calls).await?;
            *ratio = self.time(candidate).await?.as_secs_f64() / best.as_secs_f64();
            if *ratio > 2.0 {
                return Ok(*ratio);
            }
        }
        ratios.sort_by(f64::total_cmp);
        // A clock that is too coarse gives 0 or NaN, which must not count as a win.
        Ok(if ratios[1] > 0.0 { ratios[1] } else { 1.0 })
    }

    async fn warm_up(&self, warm_up: &mut WarmUp) -> Result<()> {
        warm_up.run(|| self.time(&self.best_calls)).await
    }

    /// The GPU's time for `self.repeats` calls. Recording them is left out.
    async fn time(&self, calls: &[Call]) -> Result<Duration> {
        let started = self.context.scoped("tuning", || {
            let mut encoder = self.context.device().create_command_encoder(&Default::default());
            let mut pass = encoder.begin_compute_pass(&Default::default());
            calls.iter().cycle().take(self.repeats).for_each(|call| call.record(&mut pass));
            drop(pass);
            let (commands, started) = (encoder.finish(), Instant::now());
            self.context.queue().submit([commands]);
            (started, self.context.submitted_work())
        });
        let (started, work) = started.await?;
        Ok(work.end().await? - started)
    }
}
