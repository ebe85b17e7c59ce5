//! Chooses and compiles a kernel for a problem, or one for each bucket of sizes.

use futures_util::future::join_all;

use super::Problem;
use crate::device::{DeviceTraits, Feature, Program};
use crate::error::Result;
use crate::{Context, Error};

#[derive(Debug)]
pub(crate) struct Compiled<P: Problem> {
    pub problem: P,
    pub kernel: P::Kernel,
    pub program: Program,
    /// The most columns or tokens that it serves, among [`Buckets`].
    pub max_n: usize,
}

/// Kernels for ranges of column or token counts, in rising order. The last serves all counts above it too.
#[derive(Debug)]
pub(crate) struct Buckets<P: Problem>(Vec<Compiled<P>>);

impl<P: Problem> Compiled<P> {
    /// Compiles `forced`, or else the profile's kernel or the best. Unless it was forced, the baseline takes the place
    /// of one that the driver refuses.
    pub async fn new(context: &Context, problem: P, forced: Option<P::Kernel>) -> Result<Self> {
        let device = context.traits();
        // The self-test may have ruled the profile's kernel out.
        let tuned = || problem.tuned(context).filter(|&kernel| problem.fits(kernel, &device));
        let kernel = forced.or_else(tuned).unwrap_or_else(|| problem.best(&device));
        match Self::exactly(context, problem, kernel).await {
            Err(Error::Device { .. }) if forced.is_none() => {
                Self::exactly(context, problem, problem.baseline(&device)).await
            }
            other => other,
        }
    }

    async fn exactly(context: &Context, problem: P, kernel: P::Kernel) -> Result<Self> {
        problem.ensure_fits(kernel, &context.traits())?;
        let (needs, shaders) = (P::kind(&kernel).needs(), P::kind(&kernel).shaders(&problem));
        if needs.contains(&Feature::Subgroups) || needs.contains(&Feature::CooperativeMatrices) {
            context.ensure_subgroups_are_consecutive().await?;
        }
        Ok(Self { problem, kernel, program: context.program(shaders).await?, max_n: usize::MAX })
    }
}

impl<P: Problem> Buckets<P> {
    /// `problems` holds at least one, each after its `max_n`. A forced kernel serves every count.
    pub async fn new(context: &Context, mut problems: Vec<(usize, P)>, forced: Option<P::Kernel>) -> Result<Self> {
        if forced.is_some() {
            problems.drain(..problems.len() - 1);
        }
        let compile =
            |(max_n, problem)| async move { Ok(Compiled { max_n, ..Compiled::new(context, problem, forced).await? }) };
        Ok(Self(join_all(problems.into_iter().map(compile)).await.into_iter().collect::<Result<_>>()?))
    }

    pub fn serving(&self, n: usize) -> &Compiled<P> {
        &self.0[self.0.partition_point(|bucket| bucket.max_n < n).min(self.0.len() - 1)]
    }

    pub fn iter(&self) -> impl Iterator<Item = &Compiled<P>> {
        self.0.iter()
    }
}

/// Every kernel that some bucket could get, each once. The first is a baseline.
pub(crate) fn kernels_for<P: Problem>(buckets: &[(usize, P)], device: &DeviceTraits) -> Vec<P::Kernel> {
    let mut kernels = Vec::new();
    for kernel in buckets.iter().flat_map(|(_, problem)| problem.kernels(device)) {
        if !kernels.contains(&kernel) {
            kernels.push(kernel);
        }
    }
    kernels
}
