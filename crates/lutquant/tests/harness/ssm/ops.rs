//! What differs between the ops with a state: their operands, kernels, references and calls.

use lutquant::reference::{self, ScanFusion, SsmOutput};
use lutquant::{
    Call, Context, ConvInputs, ConvShape, DeltaNetBuilder, DeltaNetInputs, DeltaNetKernel, DeltaNetShape, Precision,
    ScanInputs, ScanKernel, ScanShape, Sequences,
};

use super::{Guarded, Result, Trial};

#[derive(Clone, Copy, Debug)]
pub enum Op {
    /// Heads, head size, state size and groups.
    Mamba2([usize; 4]),
    Mamba1([usize; 4]),
    FusedScan([usize; 4], Fusion),
    Conv {
        channels: usize,
        width: usize,
        bias: bool,
        silu: bool,
    },
    /// Key heads, value heads and their size.
    DeltaNet([usize; 3]),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Fusion {
    pub is_mamba1: bool,
    pub dt_bias: bool,
    pub skip: bool,
    pub gate: bool,
    /// If so, the gates follow dt in each of its columns. If not, x serves as the gates too.
    pub gates_follow_dt: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kernel {
    Scan(ScanKernel),
    DeltaNet(DeltaNetKernel),
}

impl Fusion {
    pub const ALL: Self = Self { is_mamba1: false, dt_bias: true, skip: true, gate: true, gates_follow_dt: true };
}

impl Kernel {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Scan(kernel) => kernel.name(),
            Self::DeltaNet(kernel) => kernel.name(),
        }
    }
}

impl Op {
    fn scan(self) -> ([usize; 4], Fusion) {
        match self {
            Self::Mamba2(sizes) => (sizes, Fusion::default()),
            Self::Mamba1(sizes) => (sizes, Fusion { is_mamba1: true, ..Fusion::default() }),
            Self::FusedScan(sizes, fusion) => (sizes, fusion),
            _ => panic!("not a scan"),
        }
    }

    pub fn scan_shape(self) -> ScanShape {
        let ([heads, size, state, groups], fusion) = self.scan();
        if fusion.is_mamba1 { ScanShape::mamba1(heads, size, state) } else { ScanShape::mamba2(heads, size, state) }
            .groups(groups)
    }

    pub(super) fn heads(self) -> usize {
        match self {
            Self::Conv { .. } => 0,
            Self::DeltaNet([_, heads, _]) => heads,
            scan => scan.scan().0[0],
        }
    }

    /// The lengths of a column of each input, whether each has one for every token, and the length of a slot.
    pub(super) fn lengths(self) -> ([usize; 5], [bool; 5], usize) {
        match self {
            Self::Conv { channels, width, .. } => (
                [channels, channels * width, channels, 0, 0],
                [true, false, false, false, false],
                channels * (width - 1),
            ),
            Self::DeltaNet([keys, heads, size]) => {
                ([heads * size, keys * size, keys * size, heads, heads], [true; 5], heads * size * size)
            }
            scan => {
                let ([heads, size, state, groups], fusion) = scan.scan();
                let dt = if fusion.gates_follow_dt { heads + heads * size } else { heads };
                let a = if fusion.is_mamba1 { heads * state } else { heads };
                (
                    [heads * size, dt, a, groups * state, groups * state],
                    [true, true, false, true, true],
                    heads * size * state,
                )
            }
        }
    }
}

fn delta_net_shape([key_heads, value_heads, size]: [usize; 3]) -> DeltaNetShape {
    DeltaNetShape::new(key_heads, value_heads, size, 1e-6)
}

impl Trial {
    pub fn reference(&self) -> SsmOutput {
        let ([x, dt, a, b, c], [first, second]) = (self.inputs.each_ref().map(Vec::as_slice), &self.constants);
        // The reference cannot count slots that are empty.
        let ids: Vec<i32> = self.ids.iter().map(|&id| if self.slot_of(id).is_some() { id } else { -1 }).collect();
        let output = match self.op {
            Op::Conv { channels, width, bias, silu } => {
                let inputs = ConvInputs { x, weights: dt, bias: bias.then_some(a) };
                let shape = ConvShape::new(channels, width).bias(bias).silu(silu);
                reference::ssm_conv(shape, inputs, &self.state, &ids, self.tokens)
            }
            Op::DeltaNet(sizes) => {
                let [v, q, k, alpha, beta] = [x, dt, a, b, c];
                let inputs = DeltaNetInputs::new(q, k, v, alpha, beta);
                reference::delta_net(delta_net_shape(sizes), first, second, inputs, &self.state, &ids, self.tokens)
            }
            scan => {
                let (fused, columns) = (scan.scan().1, dt.chunks(scan.lengths().0[1].max(1)));
                let (dt, gates): (Vec<&[f32]>, Vec<&[f32]>) =
                    columns.map(|column| column.split_at(scan.heads())).unzip();
                let (dt, gates) = (dt.concat(), if fused.gates_follow_dt { gates.concat() } else { x.to_vec() });
                let mut fusion = ScanFusion::default();
                fusion.dt_bias = fused.dt_bias.then_some(first);
                fusion.skip = fused.skip.then_some(second);
                fusion.gates = fused.gate.then_some(&gates);
                let inputs = ScanInputs { x, dt: &dt, a, b, c };
                reference::ssm_scan_fused(scan.scan_shape(), inputs, fusion, &self.state, &ids, self.tokens)
            }
        };
        output.unwrap()
    }

    /// Each kind of kernel for many tokens, and the op's own choice at both precisions.
    pub fn variants(&self, gpu: &Context) -> Vec<(Precision, Option<Kernel>)> {
        if matches!(self.op, Op::Conv { .. } | Op::DeltaNet(_)) {
            return self.every_kernel(gpu);
        }
        let mut kernels = gpu.ssm_scan(self.op.scan_shape()).kernels();
        kernels.reverse();
        kernels.sort_by_key(ScanKernel::name);
        kernels.dedup_by_key(|kernel| kernel.name());
        let forced = kernels.into_iter().map(|kernel| (Precision::Fast, Some(Kernel::Scan(kernel))));
        forced.chain([(Precision::Fast, None), (Precision::Exact, None)]).collect()
    }

    /// Every kernel in every geometry, at the stricter precision that lists it.
    pub fn every_kernel(&self, gpu: &Context) -> Vec<(Precision, Option<Kernel>)> {
        match self.op {
            Op::Conv { .. } => vec![(Precision::Exact, None)],
            Op::DeltaNet(sizes) => {
                let kernels = self.delta_net(gpu, sizes).kernels().into_iter();
                kernels.map(|kernel| (Precision::Exact, Some(Kernel::DeltaNet(kernel)))).collect()
            }
            scan => {
                let listed = |precision| gpu.ssm_scan(scan.scan_shape()).precision(precision).kernels();
                let (exact, mut fast) = (listed(Precision::Exact), listed(Precision::Fast));
                fast.retain(|kernel| !exact.contains(kernel));
                let both = [(Precision::Exact, exact), (Precision::Fast, fast)].into_iter();
                both.flat_map(|(precision, kernels)| {
                    kernels.into_iter().map(move |kernel| (precision, Some(Kernel::Scan(kernel))))
                })
                .collect()
            }
        }
    }

    /// What each result would be if no terms cancelled.
    pub(super) fn sizes(&self) -> SsmOutput {
        let mut trial = self.clone();
        let make_positive = |values: &mut Vec<f32>| values.iter_mut().for_each(|value| *value = value.abs());
        let signed: &[usize] = match &mut trial.op {
            Op::Conv { silu, .. } => {
                *silu = false;
                &[0, 1, 2]
            }
            // The rule's own terms cancel. With keys of length 1, none is much larger than v or the first state.
            Op::DeltaNet(_) => {
                let mut sizes = self.reference();
                let largest =
                    self.inputs[0].iter().chain(&self.state).fold(0f32, |largest, value| largest.max(value.abs()));
                sizes
                    .y
                    .iter_mut()
                    .chain(&mut sizes.state)
                    .filter(|size| **size != 0.0)
                    .for_each(|size| *size = largest);
                return sizes;
            }
            // x may be the gates too, whose SiLU is then no smaller.
            _ => &[0, 3, 4],
        };
        signed.iter().for_each(|&input| make_positive(&mut trial.inputs[input]));
        [&mut trial.state, &mut trial.constants[1]].into_iter().for_each(make_positive);
        trial.reference()
    }

    pub(super) async fn bind(
        &self,
        gpu: &Context,
        precision: Precision,
        kernel: Option<Kernel>,
        operands: &[Guarded; 9],
    ) -> Result<(Call, Option<Kernel>)> {
        let [x, dt, a, b, c, state, ids, y, final_state] = operands.each_ref().map(Guarded::view);
        let mut sequences = Sequences::new(self.ids.len(), state);
        sequences = if self.binds_ids { sequences.ids(ids, self.slots) } else { sequences };
        sequences = if self.layout.has_final_state { sequences.final_state(final_state) } else { sequences };
        let (tokens, per_part) = (self.tokens, self.layout.tokens_per_part.unwrap_or(usize::MAX));
        match self.op {
            Op::Conv { channels, width, bias, silu } => {
                let builder = gpu.ssm_conv(ConvShape::new(channels, width).bias(bias).silu(silu));
                let (op, bias) = (builder.tokens_per_part(per_part).prepare().await?, bias.then_some(a));
                Ok((op.bind(ConvInputs { x, weights: dt, bias }, sequences, y, tokens)?, None))
            }
            Op::DeltaNet(sizes) => {
                let builder = self.delta_net(gpu, sizes).tokens_per_part(per_part);
                let op = if let Some(Kernel::DeltaNet(kernel)) = kernel { builder.kernel(kernel) } else { builder }
                    .prepare()
                    .await?;
                let [v, q, k, alpha, beta] = [x, dt, a, b, c];
                let call = op.bind(DeltaNetInputs::new(q, k, v, alpha, beta), sequences, y, tokens)?;
                Ok((call, Some(Kernel::DeltaNet(op.kernel(tokens)))))
            }
            scan => {
                let (fused, [dt_bias, skip]) = (scan.scan().1, &self.constants);
                let mut builder = gpu.ssm_scan(scan.scan_shape()).precision(precision).tokens_per_part(per_part);
                builder = if fused.dt_bias { builder.dt_bias(dt_bias) } else { builder };
                builder = if fused.skip { builder.skip(skip) } else { builder };
                builder = if let Some(Kernel::Scan(kernel)) = kernel { builder.kernel(kernel) } else { builder };
                let op = builder.gate(fused.gate).prepare().await?;
                let gates = if fused.gates_follow_dt { operands[1].view_from(scan.heads()) } else { x };
                let op = if fused.gate { op.with_gates(gates) } else { op };
                Ok((
                    op.bind(ScanInputs { x, dt, a, b, c }, sequences, y, tokens)?,
                    Some(Kernel::Scan(op.kernel(tokens))),
                ))
            }
        }
    }

    fn delta_net(&self, gpu: &Context, sizes: [usize; 3]) -> DeltaNetBuilder {
        gpu.delta_net(delta_net_shape(sizes), &self.constants[0], &self.constants[1])
    }
}
