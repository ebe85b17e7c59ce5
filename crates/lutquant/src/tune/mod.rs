//! Finds the fastest kernels for a model's shapes on the device at hand.

mod profile;
mod search;
mod warm_up;

use std::time::Duration;

pub(crate) use profile::Choices;
#[cfg(feature = "test-hooks")]
pub(crate) use profile::choices_in;
pub use profile::{Profile, Tuned};
pub(crate) use search::Workload;
use web_time::Instant;

use self::profile::Key;
use self::search::Search;
use self::warm_up::WarmUp;
use crate::error::Result;
use crate::ops::matmul::{MatmulWorkload, Subject};
use crate::{Context, ProductBuilder, Weights};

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
        for new in op.subjects() {
            let shape_of = |subject: &Subject| subject.weights[0].descriptor().shape().to_vec();
            match self.subjects.iter_mut().find(|known| Key::of(&known.problem) == Key::of(&new.problem)) {
                Some(known) if shape_of(known) == shape_of(&new) => known.weights.extend(new.weights),
                Some(_) => {}
                None => self.subjects.push(new),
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
            let workload = MatmulWorkload::new(&self.context, subject).await?;
            searches.push(Search::new(&self.context, workload, &mut warm_up).await?);
        }
        while has_time() && searches.iter().any(|search| !search.is_done()) {
            for search in &mut searches {
                search.advance(&has_time, &mut warm_up).await?;
            }
        }
        let tuned = |Search { workload, default, default_time, best, speedup, .. }: Search<MatmulWorkload>| Tuned {
            key: Key::of(&workload.problem()),
            default,
            kernel: best,
            default_time,
            speedup,
        };
        Ok(Profile::new(&self.context, searches.into_iter().map(tuned).collect()))
    }
}
