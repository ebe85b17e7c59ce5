//! What a matmul keeps from `prepare`, for every number of columns that it may be bound to.

use super::activations::Norm;
use super::builder::Options;
use super::epilogue::Epilogue;
use super::{MatmulProblem, slices};
use crate::call::Area;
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
    pub norm: Option<Norm>,
    pub epilogue: Epilogue,
    pub gates_per_column: Option<u32>,
    pub output_scale: f32,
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
        let norm = match &options.norm {
            Some((gains, epsilon)) => Some(Norm::new(&options.context, gains, *epsilon).await?),
            None => None,
        };
        let prepared = Self {
            buckets: Buckets::new(&options.context, options.buckets(), options.kernel).await?,
            weights: options.weights.clone(),
            scale_and_bias: scale_and_bias(options).await?,
            input: options.input,
            norm,
            epilogue: options.epilogue(),
            gates_per_column: options.gates_per_column.map(|gates| gates as u32),
            output_scale: options.output_scale,
            slots,
            slots_per_input: if options.input_per_slot { 1 } else { slots },
            max_columns: options.most_columns(),
            columns_per_part: options.columns_per_part,
        };
        let mut workspace_bytes = 0;
        for bucket in prepared.buckets.iter() {
            let ((columns, bytes), slices) = (prepared.window(bucket)?, bucket.kernel.kind().slices());
            workspace_bytes = bytes.max(workspace_bytes);
            if slices > 1 {
                let bytes = u64::from(columns) * slices::column_bytes(slices, &bucket.problem);
                options.context.reserve_workspace(Area::Summands, bytes).await?;
            }
        }
        options.context.reserve_workspace(Area::Scratch, workspace_bytes).await?;
        if options.sums_slots {
            let tokens = u64::from(prepared.summed_tokens()?);
            let staged_bytes = tokens * prepared.staged_routing_bytes() + options.context.traits().binding_alignment;
            options.context.reserve_workspace(Area::Scratch, staged_bytes).await?;
            options.context.reserve_workspace(Area::Summands, tokens * prepared.token_result_bytes()).await?;
        }
        Ok(prepared)
    }

    /// The numbers in a column of the output.
    pub fn output_length(&self) -> u32 {
        self.weights.descriptor().rows() as u32 / self.epilogue.rows_per_value()
    }

    /// The most tokens whose slots' results wait in the workspace at a time.
    pub fn summed_tokens(&self) -> Result<u32> {
        let (device, token_bytes) = (self.weights.context().traits(), self.token_result_bytes());
        ensure_at_most("the results of one token's slots, in bytes,", token_bytes, device.bindable_bytes())?;
        let fitting = device.bindable_bytes() / token_bytes.max(self.staged_routing_bytes());
        let wanted = self.max_columns.min(self.columns_per_part) as u64;
        Ok(wanted.min(fitting).min(device.max_workgroups.into()).max(1) as u32)
    }

    fn token_result_bytes(&self) -> u64 {
        4 * u64::from(self.slots) * u64::from(self.output_length())
    }

    /// A token's ids and routing weights, which the sum may have to stage.
    fn staged_routing_bytes(&self) -> u64 {
        2 * 4 * u64::from(self.slots)
    }

    /// The most output columns that the workspace and the caller allow in one window, and the workspace that they need.
    pub fn window(&self, bucket: &Compiled<MatmulProblem>) -> Result<(u32, u64)> {
        let (problem, device) = (bucket.problem, self.weights.context().traits());
        let (conversion, chunks) = (problem.conversion(bucket.kernel.kind()), problem.row.chunks);
        let converting = conversion.workgroups();
        ensure_at_most("the number of workgroups that convert one column", converting, device.max_workgroups)?;

        let [slots, slots_per_input] = [self.slots, self.slots_per_input].map(|count| u64::from(count.max(1)));
        let bytes_for = |window: u64| {
            // A window may start and end partway through a token.
            let inputs = (window + slots_per_input - 1).div_ceil(slots_per_input);
            let ids_bytes = device.binding_alignment + 4 * (ROUTE_WORDS * window + 2 * slots);
            // A kernel that sums the slots reads their weights as its gates.
            let gates = self.gates_per_column.or(bucket.kernel.kind().sums_slots().then_some(1));
            let staged_gates = |gates: u32| device.binding_alignment + 4 * window * u64::from(gates.max(1));
            inputs * conversion.layout.column_bytes(chunks)
                + if problem.has_experts { ids_bytes } else { 0 }
                + gates.map_or(0, staged_gates)
        };
        let batches = if problem.has_experts { 1 } else { self.weights.descriptor().matrices() };
        let tokens = bucket.max_n.min(self.max_columns).saturating_mul(batches).min(self.columns_per_part).max(1);
        let mut window = (tokens as u64).saturating_mul(slots).min(device.max_workgroups.into());
        if let slices @ 2.. = bucket.kernel.kind().slices() {
            // The bucket's own columns already fill the GPU.
            window = window.min(problem.n.into()).min(device.binding_bytes / slices::column_bytes(slices, &problem));
        }
        while window > 1 && bytes_for(window) > device.binding_bytes {
            window = window.div_ceil(2);
        }
        Ok((window as u32, bytes_for(window)))
    }
}

/// gemv binds these as writable, so the table, which it binds as read-only, cannot stand in for them.
async fn scale_and_bias(options: &Options<'_>) -> Result<Vec<wgpu::Buffer>> {
    let (context, weights) = (&options.context, &options.weights);
    if options.epilogue().has_scale_and_bias() {
        return weights.scale_and_bias(options.bias.as_deref()).await;
    }
    let stand_in = context.scoped("preparing an op", || context.storage_buffer("lutquant stand-in", 16)).await?;
    Ok(vec![stand_in; weights.segments().len()])
}
