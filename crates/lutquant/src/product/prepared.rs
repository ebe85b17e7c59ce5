//! Compiles what a product needs, for every number of columns that it may be bound to.

use futures_util::future::{OptionFuture, join_all};
use lutquant_shaders::prepare::{self, Form};
use lutquant_shaders::product::Jobs;

use super::Kernel;
use super::builder::Options;
use super::choose::Problem;
use crate::device::Pipeline;
use crate::error::{Result, checked_count, ensure_at_most};
use crate::{Error, FloatType, Weights};

#[derive(Debug)]
pub(super) struct Prepared {
    pub weights: Weights,
    /// One for each part of the weights.
    pub row_terms: Vec<wgpu::Buffer>,
    pub max_columns: usize,
    pub input: FloatType,
    pub output: FloatType,
    pub rows_per_value: u32,
    /// In rising order of `reach`.
    rungs: Vec<Rung>,
}

/// The kernel for a range of column counts, with the passes that come before it.
#[derive(Debug)]
pub(super) struct Rung {
    reach: usize,
    pub kernel: Kernel,
    pub jobs: Jobs,
    pub product: Pipeline,
    pub convert: Pipeline,
    /// For experts: the routing pass, or for [`Jobs::Slots`] the one that copies ids.
    pub ids: Option<Pipeline>,
    /// The most output columns that the workspace, and the caller, allow in one window.
    pub window: u32,
}

/// Routing keeps each slot's place and at most a job of three words. A copy of the ids needs less.
const ID_WORDS: u64 = 4;

impl Prepared {
    pub async fn new(options: &Options<'_>) -> Result<Self> {
        options.check()?;
        let mut rungs = options.rungs();
        if options.kernel.is_some() {
            rungs.drain(..rungs.len() - 1);
        }
        let rungs = join_all(rungs.into_iter().map(|(reach, problem)| options.rung(reach, problem))).await;
        Ok(Self {
            rungs: rungs.into_iter().collect::<Result<_>>()?,
            weights: options.weights.clone(),
            row_terms: options.weights.row_terms(options.bias.as_deref()).await?,
            max_columns: options.most_columns(),
            input: options.input,
            output: options.output,
            rows_per_value: options.output().rows_per_value(),
        })
    }

    pub fn rung(&self, columns: usize) -> &Rung {
        &self.rungs[self.rungs.partition_point(|rung| rung.reach < columns).min(self.rungs.len() - 1)]
    }

    pub fn ensure_within_max(&self, what: &'static str, columns: usize) -> Result<()> {
        ensure_at_most(what, columns, self.max_columns)
    }

    /// The numbers in a column of the output.
    pub fn output_length(&self) -> u32 {
        self.weights.descriptor().rows() as u32 / self.rows_per_value
    }
}

impl Options<'_> {
    async fn rung(&self, reach: usize, problem: Problem) -> Result<Rung> {
        let traits = self.context.traits();
        if let Some(kernel) = self.kernel {
            if !kernel.fits(&problem.rows, self.precision, &traits) {
                let reason =
                    format!("the kernel {kernel} on this device, for {} at {:?}", problem.rows.format, self.precision);
                return Err(Error::Unsupported { reason });
            }
            return self.rung_of(kernel, reach).await;
        }
        let kernel = self.context.tuned_kernel(&problem).unwrap_or_else(|| problem.best(&traits));
        match self.rung_of(kernel, reach).await {
            Err(Error::Device { .. }) => self.rung_of(problem.baseline(&traits), reach).await,
            other => other,
        }
    }

    async fn rung_of(&self, kernel: Kernel, reach: usize) -> Result<Rung> {
        let jobs = self.jobs(kernel);
        let (window, workspace_bytes) = self.window(kernel, reach)?;
        let product = self.context.pipeline(self.shader(kernel));
        let convert = self.context.pipeline(kernel.form().compose());
        let ids = match jobs {
            Jobs::Slots => Some(self.context.pipeline(Form::Floats.compose())),
            Jobs::Routed => Some(self.context.pipeline(prepare::route())),
            Jobs::Columns | Jobs::Batches => None,
        };
        let (product, convert, ids) = (product.await?, convert.await?, OptionFuture::from(ids).await.transpose()?);
        self.context.reserve_workspace(workspace_bytes).await?;
        Ok(Rung { reach, kernel, jobs, product, convert, ids, window })
    }

    /// The output columns in a window, and the workspace that so many need.
    fn window(&self, kernel: Kernel, reach: usize) -> Result<(u32, u64)> {
        let (shape, traits) = (self.weights.descriptor(), self.context.traits());
        let slots = checked_count("the number of slots", &[self.slots.unwrap_or(1).max(1)])?;
        let slots_per_input = if self.input_per_slot { 1 } else { u64::from(slots) };
        let batches = if self.slots.is_some() { 1 } else { shape.matrices() };
        let tokens = reach.min(self.most_columns()).saturating_mul(batches).min(self.columns_per_part).max(1);
        let copying =
            kernel.form().workgroups(shape.shader_rows().chunks).max(Form::Floats.workgroups(slots.div_ceil(32)));
        ensure_at_most("the number of workgroups that convert one column", copying, traits.max_workgroups)?;
        let column_bytes = 4 * u64::from(kernel.form().column_words(shape.shader_rows().chunks));
        let bytes_for = |window: u64| {
            // A window may start and end partway through a token.
            let inputs = (window + slots_per_input - 1).div_ceil(slots_per_input);
            inputs * column_bytes + self.slots.map_or(0, |_| 4 * (ID_WORDS * window + 2 * u64::from(slots)))
        };
        let mut window = (tokens as u64).saturating_mul(slots.into()).min(traits.max_workgroups.into());
        while window > 1 && bytes_for(window) > traits.binding_bytes {
            window = window.div_ceil(2);
        }
        Ok((window as u32, bytes_for(window)))
    }
}
