//! The matmuls of the self-test.

use super::epilogue::Epilogue;
use super::{Gate, Kernel, MatmulProblem};
use crate::check::{self, Column, Comparison};
use crate::error::Result;
use crate::synthetic::{Random, sample_rows};
use crate::{Context, Descriptor, Format, Matrix, NormShape, Precision, reference};

/// The matrices have a partial tile of rows, which are long enough for many threads to share one.
const SAMPLE_SHAPE: [usize; 2] = [40, 2304];
/// One column, and enough for gemm, with a partial block of them.
const SAMPLE_COLUMNS: [u32; 2] = [1, 19];
const SUMMED_SLOTS: usize = 2;

/// Plain matmuls in every format. Experts and what is fused, whose own code is the same in all, run in the first.
pub(super) fn all(formats: &[Format]) -> Vec<MatmulProblem> {
    let plain = formats.iter().flat_map(|&format| Descriptor::new(format, &SAMPLE_SHAPE));
    let mut samples: Vec<MatmulProblem> =
        plain.flat_map(|weights| SAMPLE_COLUMNS.map(|n| MatmulProblem::new(&weights, n, Precision::Fast))).collect();
    let of_first_format = samples.iter().take(SAMPLE_COLUMNS.len());
    let experts: Vec<MatmulProblem> =
        of_first_format.map(|&plain| MatmulProblem { has_experts: true, matrices: 3, ..plain }).collect();
    let epilogue = Epilogue { summed_slots: Some(SUMMED_SLOTS as u32), ..Epilogue::default() };
    samples.extend(&experts);
    samples.extend(experts.iter().map(|&plain| MatmulProblem { has_norm: true, epilogue, ..plain }));
    samples.extend(experts.first().map(|&plain| MatmulProblem { may_sum_in_kernel: true, epilogue, ..plain }));
    samples
}

pub(super) async fn is_right(sample: MatmulProblem, context: &Context, kernel: Kernel) -> Result<bool> {
    let ([m, k], n) = (SAMPLE_SHAPE, sample.n.min(SAMPLE_COLUMNS[1]) as usize);
    let (format, matrices) = (sample.row.format, sample.matrices as usize);
    let (blocks, x) = (sample_rows(format, matrices * m, k), check::activations(n, k, 2));
    let scales: &'static [f32] = if sample.has_experts { &[0.5, -1.0, 2.0] } else { &[] };
    let matrix = Matrix::new(format, &[matrices, m, k], &blocks)?.with_scales(scales)?;
    // Experts' ids repeat, and some are out of range.
    let (slots, cycle): (usize, &[i32]) = if sample.has_experts { (4, &[2, 0, -1, 2, 1]) } else { (1, &[0]) };
    let ids: Vec<i32> = cycle.iter().copied().cycle().take(n * slots).collect();

    let (weights, x_buffer) = (context.upload(&matrix).await?, context.create_buffer(&x).await?);
    let y = context.create_buffer(&vec![f32::NAN; n * slots * m]).await?;
    let call = if sample.has_experts {
        let op = context.experts(&weights, slots).max_columns(n).kernel(kernel).prepare().await?;
        op.bind(&x_buffer, &context.create_buffer(&ids).await?, &y, n)?
    } else {
        context.matmul(&weights).max_columns(n).kernel(kernel).prepare().await?.bind(&x_buffer, &y, n)?
    };
    context.submit(&call).await?;

    let y: Vec<f32> = context.read(&y).await?;
    let compare = move || {
        let matrix = Matrix::new(format, &[matrices, m, k], &blocks)?.with_scales(scales)?;
        let columns_of = |id: i32| {
            let slots_of_id = y.chunks(m).enumerate().filter(|&(slot, _)| ids[slot] == id);
            slots_of_id.map(|(slot, y)| Column { x: &x[slot / slots * k..][..k], y }).collect::<Vec<_>>()
        };
        let mut comparison = Comparison::default();
        for id in 0..matrices {
            comparison.add(kernel, &matrix, id * m..(id + 1) * m, id * m, &columns_of(id as i32))?;
        }
        Ok(comparison.verdict().is_ok() && columns_of(-1).iter().flat_map(|column| column.y).all(|&y| y == 0.0))
    };
    context.in_background(move |_| std::future::ready(compare())).await
}

/// Experts with a bias, and a scaled sum over slots that is added to the output. With a norm, they have gates too.
pub(super) async fn fused_is_right(sample: MatmulProblem, context: &Context, kernel: Kernel) -> Result<bool> {
    const EPSILON: f32 = 0.25;
    const SCALE: f32 = 0.5;
    let ([m, k], n, mut random) = (SAMPLE_SHAPE, sample.n.min(SAMPLE_COLUMNS[1]) as usize, Random(5));
    let (format, shape, columns) = (sample.row.format, [sample.matrices as usize, m, k], n * SUMMED_SLOTS);
    let blocks = random.blocks(format, shape.iter().product(), 0.05);
    let [x, gains, bias, gates, routing, residual] =
        [columns * k, k, m, columns * m, columns, n * m].map(|count| random.values(count));
    let ids: Vec<i32> = [2, 0, 1].into_iter().cycle().take(columns).collect();

    let weights = context.upload(&Matrix::new(format, &shape, &blocks)?).await?;
    let builder = context.experts(&weights, SUMMED_SLOTS).input_per_slot(true).max_columns(n).kernel(kernel);
    let builder = builder.bias(&bias).sum_slots(true).output_scale(SCALE).accumulate(true);
    let op = if sample.has_norm {
        let op = builder.rms_norm(&gains, EPSILON).gate_against(Gate::GeGlu, m).prepare().await?;
        op.with_gates(&context.create_buffer(&gates).await?)
    } else {
        builder.prepare().await?
    };
    let (x_buffer, y) = (context.create_buffer(&x).await?, context.create_buffer(&residual).await?);
    let (ids_buffer, routing_buffer) = (context.create_buffer(&ids).await?, context.create_buffer(&routing).await?);
    context.submit(&op.bind_summed(&x_buffer, &ids_buffer, &routing_buffer, &y, n)?).await?;

    let y: Vec<f32> = context.read(&y).await?;
    let compare = move || {
        let x = if sample.has_norm { reference::rms_norm(NormShape::new(k, EPSILON), &gains, &x, None)? } else { x };
        let mut results = reference::experts(&Matrix::new(format, &shape, &blocks)?, &x, &ids, 1)?;
        results.iter_mut().zip(bias.iter().cycle()).for_each(|(result, bias)| *result += bias);
        let results = if sample.has_norm { reference::gate(Gate::GeGlu, &gates, &results)? } else { results };
        let sums = reference::sum_slots(&results, &routing, SUMMED_SLOTS)?;
        let expected: Vec<f32> = residual.iter().zip(sums).map(|(residual, sum)| residual + SCALE * sum).collect();
        let precision = if kernel.kind().rounds() { Precision::Fast } else { Precision::Exact };
        Ok(reference::nmse(&y, &expected) <= precision.error_bound())
    };
    context.in_background(move |_| std::future::ready(compare())).await
}
