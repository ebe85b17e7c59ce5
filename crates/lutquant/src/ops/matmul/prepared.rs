//! What a matmul keeps from `prepare`, for every number of columns that it may be bound to.

use super::MatmulProblem;
use super::builder::Options;
use super::problem::Epilogue;
use crate::error::{Result, checked_count, ensure_at_most};
use crate::ops::{Buckets, Compiled};
use crate::{FloatType, Weights};

/// The words of the workspace that a slot's id takes. Routing keeps the slot, and at most a job of three words.
pub(super) const ROUTE_WORDS: u64 = 4;

#[derive(Debug)]
pub(super) struct Prepared {
    pub weights: Weights,
    /// One for each segment of the weights.
    pub scale_and_bias: Vec<wgpu::Buffer>,
    pub buckets: Buckets<MatmulProblem>,
    pub input: FloatType,
    pub epilogue: Epilogue,
    /// The slots of a token, and how many of them share a column of x. Without experts, both are 1.
    pub slots: u32,
    pub slots_per_input: u32,
    pub max_columns: usize,
    columns_per_part: usize,
}

impl Prepared {
    pub async fn new(options: &Options<'_>) -> Result<Self> {
        options.check()?;
        let slots = checked_count("the number of slots", &[options.slots.unwrap_or(1)])?;
        let prepared = Self {
            buckets: Buckets::new(&options.context, options.buckets(), options.kernel).await?,
            weights: options.weights.clone(),
            scale_and_bias: options.weights.scale_and_bias(options.bias.as_deref()).await?,
            input: options.input,
            epilogue: options.epilogue(),
            slots,
            slots_per_input: if options.input_per_slot { 1 } else { slots },
            max_columns: options.most_columns(),
            columns_per_part: options.columns_per_part,
        };
        let mut workspace_bytes = 0;
        for bucket in prepared.buckets.iter() {
            workspace_bytes = prepared.window(bucket)?.1.max(workspace_bytes);
        }
        options.context.reserve_workspace(workspace_bytes).await?;
        Ok(prepared)
    }

    /// The numbers in a column of the output.
    pub fn output_length(&self) -> u32 {
        self.weights.descriptor().rows() as u32 / self.epilogue.rows_per_value()
    }

    /// The most output columns that the workspace and the caller allow in one window, and the workspace that they need.
    pub fn window(&self, bucket: &Compiled<MatmulProblem>) -> Result<(u32, u64)> {
        let (problem, device) = (bucket.problem, self.weights.context().traits());
        let (activations, chunks) = (bucket.kernel.kind().activations(), problem.row.chunks);
        let converting = activations.workgroups(chunks);
        ensure_at_most("the number of workgroups that convert one column", converting, device.max_workgroups)?;

        let [slots, slots_per_input] = [self.slots, self.slots_per_input].map(|count| u64::from(count.max(1)));
        let bytes_for = |window: u64| {
            // A window may start and end partway through a token.
            let inputs = (window + slots_per_input - 1).div_ceil(slots_per_input);
            let ids_bytes = device.binding_alignment + 4 * (ROUTE_WORDS * window + 2 * slots);
            inputs * activations.column_bytes(chunks) + if problem.has_experts { ids_bytes } else { 0 }
        };
        let batches = if problem.has_experts { 1 } else { self.weights.descriptor().matrices() };
        let tokens = bucket.max_n.min(self.max_columns).saturating_mul(batches).min(self.columns_per_part).max(1);
        let mut window = (tokens as u64).saturating_mul(slots).min(device.max_workgroups.into());
        while window > 1 && bytes_for(window) > device.binding_bytes {
            window = window.div_ceil(2);
        }
        Ok((window as u32, bytes_for(window)))
    }
}
