//! The matmuls that the tuner times.

use super::{Kernel, MatmulProblem, ProductBuilder, choose};
use crate::device::DeviceTraits;
use crate::error::Result;
use crate::synthetic::Random;
use crate::tune::Workload;
use crate::{Call, Context, Weights, check, prepare_all};

/// These outgrow any cache for all but small matrices.
const MOST_TENSORS: usize = 16;

/// One choice of kernel, and the tensors that it is made for.
#[derive(Clone, Debug)]
pub(crate) struct Subject {
    pub problem: MatmulProblem,
    /// For experts: the slots of a token.
    slots: Option<usize>,
    /// The columns, or tokens, to time.
    columns: usize,
    /// All of one shape. They are used in turn, so that they come from memory rather than a cache, as in a model.
    pub weights: Vec<Weights>,
}

/// A subject with random operands.
pub(crate) struct MatmulWorkload {
    subject: Subject,
    x: wgpu::Buffer,
    ids: wgpu::Buffer,
    y: wgpu::Buffer,
}

impl<Op> ProductBuilder<'_, Op> {
    /// One for each bucket, unless there is nothing to compute.
    pub(crate) fn subjects(&self) -> Vec<Subject> {
        let (options, slots) = (&self.options, self.options.slots);
        let has_work = options.weights.descriptor().size_in_bytes() > 0 && slots != Some(0);
        let subject = |(max_n, problem): (usize, MatmulProblem)| {
            let columns = max_n.min(options.most_columns()).max(1);
            Subject { problem: problem.unfused(), slots, columns, weights: vec![options.weights.clone()] }
        };
        options.buckets().into_iter().filter(|_| has_work).map(subject).collect()
    }
}

impl MatmulWorkload {
    pub async fn new(context: &Context, mut subject: Subject) -> Result<Self> {
        subject.weights.truncate(MOST_TENSORS);
        subject.weights.iter().try_for_each(|weights| context.ensure_owns("the matrix", weights.context()))?;
        let (shape, columns) = (subject.weights[0].descriptor(), subject.columns as u64);
        let outputs = columns.saturating_mul(subject.slots.unwrap_or(shape.matrices()) as u64);
        let inputs = if subject.slots.is_some() { columns } else { outputs };
        // The device refuses sizes that are out of all proportion, before the host allocates as much.
        let y = context.create_zeroed_buffer(outputs.saturating_mul(4 * shape.rows() as u64)).await?;
        drop(context.create_zeroed_buffer(inputs.saturating_mul(4 * shape.row_length() as u64)).await?);
        let length = shape.row_length();
        let x = context.scoped_in_background("tuning", move |context| {
            // No kernel rounds these, so a right one agrees with the baseline even where one sum decides the error.
            let x = check::activations(inputs as usize, length, 1);
            let x: Vec<f32> = x.chunks(length).flat_map(check::rounded_to_int8).collect();
            context.filled_buffer("lutquant values", bytemuck::cast_slice(&x))
        });
        let (x, mut random) = (x.await?, Random(1));
        let ids: Vec<u32> = (0..outputs).map(|_| random.below(shape.matrices()) as u32).collect();
        Ok(Self { x, ids: context.create_buffer(&ids).await?, y, subject })
    }

    async fn bind_one(&self, weights: &Weights, kernel: Kernel) -> Result<Call> {
        let (Subject { problem, slots, columns, .. }, context) = (&self.subject, weights.context());
        if let Some(slots) = *slots {
            let op = context.experts(weights, slots).max_columns(*columns).precision(problem.precision).kernel(kernel);
            return op.prepare().await?.bind(&self.x, &self.ids, &self.y, *columns);
        }
        let op = context.matmul(weights).max_columns(*columns).precision(problem.precision).kernel(kernel);
        op.prepare().await?.bind(&self.x, &self.y, *columns)
    }
}

impl Workload for MatmulWorkload {
    type Problem = MatmulProblem;

    fn problem(&self) -> MatmulProblem {
        self.subject.problem
    }

    fn output(&self) -> &wgpu::Buffer {
        &self.y
    }

    fn more_candidates(&self, device: &DeviceTraits) -> Vec<Kernel> {
        if self.subject.problem.n > 4 { choose::each_gemm(&self.subject.problem, device) } else { Vec::new() }
    }

    async fn bind(&self, kernel: Kernel) -> Result<Vec<Call>> {
        let calls: Vec<_> = self.subject.weights.iter().map(|weights| self.bind_one(weights, kernel)).collect();
        prepare_all(calls).await
    }
}
