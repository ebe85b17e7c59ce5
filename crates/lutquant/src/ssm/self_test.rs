//! Runs each optional scan kernel on a known answer.

use super::choose::{Problem, RUNGS};
use super::{ScanInputs, ScanKernel, ScanShape, Sequences};
use crate::error::Result;
use crate::reference::{self, SsmOutput, nmse};
use crate::synthetic::Random;
use crate::{Context, Error, Precision};

const HEADS: usize = 2;
const HEAD_SIZE: usize = 32;
const STATE_SIZE: usize = 64;
/// More than any tile or chunk, and a whole number of none.
const TOKENS: usize = 37;

/// Each kind of scan kernel that the device offers beyond the baseline, and whether it compiled and was right.
pub(crate) async fn check_scan_kernels(context: &Context) -> Result<Vec<(ScanKernel, bool)>> {
    let shape = ScanShape::mamba2(HEADS, HEAD_SIZE, STATE_SIZE);
    let mut random = Random(4);
    let [x, dt, b, c] = [shape.rows(), HEADS, STATE_SIZE, STATE_SIZE].map(|length| random.values(TOKENS * length));
    let inputs = ScanInputs { x: &x[..], dt: &dt, a: &[-0.02, -1.0], b: &b, c: &c };
    let state = random.values(shape.rows() * STATE_SIZE);
    let expected = reference::ssm_scan(shape, inputs, &state, &[0], TOKENS)?;

    let problem = Problem { shape, tokens: RUNGS[RUNGS.len() - 1], precision: Precision::Fast };
    let mut verdicts = Vec::new();
    for kernel in problem.variants(&context.traits()).into_iter().skip(1) {
        let bound = if kernel.is_cooperative() { 1e-5 } else { 1e-9 };
        let is_right = match run(context, shape, kernel, inputs, &state).await {
            Ok(SsmOutput { y, state }) => nmse(&y, &expected.y).max(nmse(&state, &expected.state)) <= bound,
            Err(Error::Device { .. }) => false,
            Err(other) => return Err(other),
        };
        verdicts.push((kernel, is_right));
    }
    Ok(verdicts)
}

async fn run(
    context: &Context,
    shape: ScanShape,
    kernel: ScanKernel,
    ScanInputs { x, dt, a, b, c }: ScanInputs<&[f32]>,
    state: &[f32],
) -> Result<SsmOutput> {
    let op = context.ssm_scan(shape).kernel(kernel).prepare().await?;
    let (state, y) = (context.create_buffer(state).await?, context.create_zeroed_buffer(size_of_val(x) as u64).await?);
    let inputs = ScanInputs {
        x: &context.create_buffer(x).await?,
        dt: &context.create_buffer(dt).await?,
        a: &context.create_buffer(a).await?,
        b: &context.create_buffer(b).await?,
        c: &context.create_buffer(c).await?,
    };
    context.submit(&op.bind(inputs, Sequences::new(1, &state), &y, TOKENS)?).await?;
    Ok(SsmOutput { y: context.read(&y).await?, state: context.read(&state).await? })
}

#[cfg(test)]
mod tests {
    use pollster::block_on;

    use super::*;

    #[test]
    fn a_subgroup_scan_passes_unless_it_is_broken() {
        for is_broken in [false, true] {
            let context = block_on(Context::request()).unwrap();
            if is_broken {
                context.sabotage_shaders("subgroupShuffleXor");
            }
            let verdicts = block_on(check_scan_kernels(&context)).unwrap();
            let verdicts: Vec<_> = verdicts.iter().map(|(kernel, is_right)| (kernel.name(), *is_right)).collect();
            let expected = context.traits().subgroups.then_some(("recurrent-subgroups", !is_broken));
            assert_eq!(verdicts, Vec::from_iter(expected));
        }
    }
}
