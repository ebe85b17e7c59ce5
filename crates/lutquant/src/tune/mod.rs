//! Finds the fastest kernels for a model's shapes on the device at hand.

mod neighbours;
mod profile;
mod trial;
mod warm_up;

use std::time::Duration;

pub(crate) use profile::Choices;
pub use profile::{Profile, Tuned};
use web_time::Instant;

use self::profile::Key;
use self::trial::Trial;
use self::warm_up::WarmUp;
use crate::error::Result;
use crate::product::Problem;
use crate::{Context, Kernel, ProductBuilder, Weights};

/// A challenger must be this much faster, twice, so that noise does not crown it.
const MARGIN: f64 = 0.97;
/// How many kernels compile together, between looks at the clock.
const BATCH: usize = 8;

/// Times kernels for the ops that are added to it, checks their results, and keeps the fastest. It submits work and
/// waits for it, so run it when the app is idle.
///
/// ```
/// # use lutquant::{Context, Format, Matrix};
/// # pollster::block_on(async {
/// # let gpu = Context::request().await?;
/// # let weights = gpu.upload(&Matrix::new(Format::Iq4Nl, &[16, 32], &[0x11; 16 * 18])?).await?;
/// let budget = std::time::Duration::from_millis(200);
/// let stored = gpu.tuner().op(&gpu.matmul(&weights)).budget(budget).run().await?.to_string();
/// // In this run or a later one, before preparing ops:
/// assert_eq!(gpu.use_profile(&stored), 1);
/// # Ok::<(), lutquant::Error>(()) }).unwrap();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Tuner {
    context: Context,
    budget: Duration,
    subjects: Vec<Subject>,
}

/// One choice of kernel, and the tensors that it is made for.
#[derive(Clone, Debug)]
struct Subject {
    problem: Problem,
    /// For experts: the slots of a token.
    slots: Option<usize>,
    /// The columns, or tokens, to time.
    columns: usize,
    /// Trials take them in turn, so that they come from memory rather than a cache, as in a model.
    weights: Vec<Weights>,
}

struct Search {
    trial: Trial,
    result: Tuned,
    seen: Vec<Kernel>,
    waiting: Vec<Kernel>,
}

impl Context {
    /// Sets up a search for faster kernels than the defaults.
    pub fn tuner(&self) -> Tuner {
        Tuner { context: self.clone(), budget: Duration::from_secs(30), subjects: Vec::new() }
    }
}

impl Tuner {
    /// Adds each kernel that `op` would prepare; [`tuned_for`](ProductBuilder::tuned_for) keeps them few. Add all of
    /// a model's ops: those of one shape are tuned together.
    pub fn op<Op>(mut self, op: &ProductBuilder<'_, Op>) -> Self {
        let (weights, slots) = op.subject();
        for (columns, problem) in op.problems().filter(|_| weights.descriptor().size_in_bytes() > 0 && slots != Some(0))
        {
            let is_same = |subject: &&mut Subject| Key::of(&subject.problem) == Key::of(&problem);
            match self.subjects.iter_mut().find(is_same) {
                Some(subject) if subject.weights[0].descriptor().shape() != weights.descriptor().shape() => {}
                Some(subject) => subject.weights.push(weights.clone()),
                None => self.subjects.push(Subject { problem, slots, columns, weights: vec![weights.clone()] }),
            }
        }
        self
    }

    /// When to stop trying kernels: 30 s by default. The defaults are timed in any case, and a batch of kernels that
    /// is being compiled is finished.
    pub fn budget(self, budget: Duration) -> Self {
        Self { budget, ..self }
    }

    /// Searches, the largest tensors first, until no neighbour of any best kernel is faster or the time is up.
    /// The profile takes effect through [`Context::use_profile`].
    pub async fn run(mut self) -> Result<Profile> {
        let start = Instant::now();
        let has_time = || start.elapsed() < self.budget;
        self.subjects
            .sort_by_key(|subject| std::cmp::Reverse(subject.weights.iter().map(Weights::gpu_bytes).sum::<u64>()));
        let (mut searches, mut warm_up) = (Vec::new(), WarmUp::within(self.budget));
        for subject in self.subjects {
            searches.push(Search::new(&self.context, subject, &mut warm_up).await?);
        }
        while has_time() && searches.iter().any(|search| !search.waiting.is_empty()) {
            for search in &mut searches {
                search.advance(&has_time, &mut warm_up).await?;
            }
        }
        Ok(Profile::new(&self.context, searches.into_iter().map(|search| search.result).collect()))
    }
}

impl Search {
    async fn new(context: &Context, subject: Subject, warm_up: &mut WarmUp) -> Result<Self> {
        let (problem, traits) = (subject.problem, context.traits());
        let mut trial = Trial::new(context, subject).await?;
        let mut default = problem.best(&traits);
        if trial.entrant(default).await?.is_none() {
            default = problem.baseline(&traits);
        }
        trial.crown(default).await?;
        warm_up.run(&trial).await?;
        let time = trial.champion_time().await?;
        let result = Tuned { key: Key::of(&problem), default, kernel: default, default_time: time, speedup: 1.0 };
        let mut search = Self { trial, result, seen: vec![default], waiting: Vec::new() };
        search.enqueue(neighbours::of(default));
        search.enqueue(problem.variants(&traits));
        search.enqueue(problem.cooperative_kernels(&traits).filter(|_| problem.columns > 4));
        Ok(search)
    }

    fn enqueue(&mut self, kernels: impl IntoIterator<Item = Kernel>) {
        for kernel in kernels {
            if self.trial.fits(kernel) && !self.seen.contains(&kernel) {
                self.seen.push(kernel);
                self.waiting.push(kernel);
            }
        }
    }

    /// Lets the next batch challenge the best kernel so far.
    async fn advance(&mut self, has_time: &(impl Fn() -> bool + Sync), warm_up: &mut WarmUp) -> Result<()> {
        let batch: Vec<Kernel> =
            self.waiting.drain(..if has_time() { BATCH.min(self.waiting.len()) } else { 0 }).collect();
        let entrants = crate::prepare_all(batch.iter().map(|&kernel| self.trial.prepare(kernel))).await?;
        for (kernel, calls) in batch.into_iter().zip(entrants) {
            let Some(calls) = calls.filter(|_| has_time()) else { continue };
            warm_up.run(&self.trial).await?;
            if !self.trial.is_right(&calls).await? || self.trial.ratio(&calls).await? > MARGIN {
                continue;
            }
            let ratio = self.trial.ratio(&calls).await?;
            if ratio <= MARGIN {
                self.trial.crown(kernel).await?;
                (self.result.kernel, self.result.speedup) = (kernel, self.result.speedup / ratio);
                self.enqueue(neighbours::of(kernel));
            }
        }
        Ok(())
    }
}
