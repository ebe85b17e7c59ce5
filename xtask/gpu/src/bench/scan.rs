//! One selective scan of Granite 4's shape, repeated.
//!
//! As in a model, x, B and C are views of one buffer, and the state is chosen by id and updated in place. The peer can
//! only write its final state elsewhere, so `separate_state_us` gives our time for that too.

use anyhow::Result;
use lutquant::synthetic::Random;
use lutquant::{Call, Context, ScanInputs, ScanShape, Sequences, SsmScan, View, reference, wgpu};
use pollster::block_on;

use super::results::{Op, Precision, Row};
use super::{Bench, check, timing};
use crate::ggml::{self, Backend};

const STATE_SIZE: usize = 128;
const HEAD_SIZE: usize = 64;

pub fn run(bench: &mut Bench<'_>) -> Result<()> {
    let counts = bench.counts(bench.sized(&[1, 8, 64, 512, 2048, 5120], &[1, 40]));
    for tokens in counts.into_iter().filter(|&tokens| tokens > 0) {
        let case = Case::new(bench.sized(48, 2), tokens)?;
        let steps = bench.sized(if tokens <= 8 { 480 } else { 48 }, 2);
        let peer = bench.peer.as_ref().map(|peer| case.on_peer(peer, steps)).transpose()?;
        for (limits, gpu) in bench.devices.clone() {
            for precision in [Precision::Fast, Precision::Exact] {
                if !bench.wants(precision) {
                    continue;
                }
                let op = block_on(gpu.ssm_scan(case.shape()).precision(precision.of_library()).prepare())?;
                let [in_place, separate] = case.checked_calls(&gpu, &op, precision, peer.as_ref())?;
                let time = timing::time(&gpu, steps, |pass, _| in_place.record(pass))?;
                let separate_us = timing::time(&gpu, steps, |pass, _| separate.record(pass))?.wall_us;
                bench.report(Row {
                    precision,
                    limits,
                    gpu_us: time.gpu_us,
                    peer_us: peer.as_ref().map(|peer| peer.us),
                    kernel: Some(op.kernel(tokens).to_string()),
                    details: [("separate_state_us".into(), (separate_us * 100.0).round() / 100.0)].into(),
                    ..Row::new(Op::SsmScan, "f32", tokens, time.wall_us)
                })?;
            }
        }
    }
    Ok(())
}

struct Case {
    heads: usize,
    tokens: usize,
    inputs: ScanInputs<Vec<f32>>,
    state: Vec<f32>,
    expected: reference::SsmOutput,
}

struct Peer {
    us: f64,
    /// y, and then the final state.
    result: Vec<f32>,
}

impl Case {
    fn new(heads: usize, tokens: usize) -> Result<Self> {
        let mut random = Random(1);
        // From heads that forget at once to heads that remember hundreds of tokens.
        let a: Vec<f32> = random.values(heads).iter().map(|draw| -(4.0 * draw - 2.0).exp()).collect();
        let lengths = [heads * HEAD_SIZE, heads, STATE_SIZE, STATE_SIZE];
        let [x, dt, b, c] = lengths.map(|length| random.values(tokens * length));
        let state = random.values(heads * HEAD_SIZE * STATE_SIZE);
        let shape = ScanShape::mamba2(heads, HEAD_SIZE, STATE_SIZE);
        let expected =
            reference::ssm_scan(shape, ScanInputs { x: &x, dt: &dt, a: &a, b: &b, c: &c }, &state, &[0], tokens)?;
        Ok(Self { heads, tokens, inputs: ScanInputs { x, dt, a, b, c }, state, expected })
    }

    fn shape(&self) -> ScanShape {
        ScanShape::mamba2(self.heads, HEAD_SIZE, STATE_SIZE)
    }

    /// The call in place, and the call with a separate final state.
    fn checked_calls(
        &self,
        gpu: &Context,
        op: &SsmScan,
        precision: Precision,
        peer: Option<&Peer>,
    ) -> Result<[Call; 2]> {
        let (ScanInputs { x, dt, a, b, c }, rows) = (&self.inputs, self.heads * HEAD_SIZE);
        let columns = x.chunks(rows).zip(b.chunks(STATE_SIZE)).zip(c.chunks(STATE_SIZE));
        let joined: Vec<f32> = columns.flat_map(|((x, b), c)| [x, b, c].concat()).collect();
        let buffer = |values: &[f32]| block_on(gpu.create_buffer(values));
        let (joined, dt, a, ids) = (buffer(&joined)?, buffer(dt)?, buffer(a)?, block_on(gpu.create_buffer(&[0]))?);
        let part = |first: usize| View::strided(joined.slice(4 * first as u64..), rows + 2 * STATE_SIZE);
        let inputs =
            ScanInputs { x: part(0), dt: (&dt).into(), a: (&a).into(), b: part(rows), c: part(rows + STATE_SIZE) };

        let (state, final_state) = (buffer(&self.state)?, buffer(&self.state)?);
        let checked = |sequences: Sequences<'_>, written: &wgpu::Buffer| -> Result<Call> {
            let y = block_on(gpu.create_zeroed_buffer(4 * x.len() as u64))?;
            let call = op.bind(inputs, sequences, &y, self.tokens)?;
            block_on(gpu.submit(&call))?;
            let (y, written): (Vec<f32>, Vec<f32>) = (block_on(gpu.read(&y))?, block_on(gpu.read(written))?);
            let bound = if precision == Precision::Exact { 1e-9 } else { precision.bound() };
            check("our scan", &y, &self.expected.y, bound)?;
            check("our final state", &written, &self.expected.state, bound)?;
            if let Some(peer) = peer {
                // ggml's own bound for its scan.
                check("our scan, against the peer's,", &[y, written].concat(), &peer.result, bound.max(2e-7))?;
            }
            Ok(call)
        };
        let sequences = Sequences::new(1, &state).ids(&ids, 1);
        let separate = checked(sequences.final_state(&final_state), &final_state)?;
        Ok([checked(sequences, &state)?, separate])
    }

    fn on_peer(&self, peer: &Backend, steps: usize) -> Result<Peer> {
        let (heads, tokens, mut builder) = (self.heads, self.tokens, peer.graph());
        let inputs = ggml::ScanInputs {
            states: builder.input_f32(&[STATE_SIZE, HEAD_SIZE, heads], &self.state)?,
            x: builder.input_f32(&[HEAD_SIZE, heads, tokens], &self.inputs.x)?,
            dt: builder.input_f32(&[heads, tokens], &self.inputs.dt)?,
            a: builder.input_f32(&[1, heads], &self.inputs.a)?,
            b: builder.input_f32(&[STATE_SIZE, 1, tokens], &self.inputs.b)?,
            c: builder.input_f32(&[STATE_SIZE, 1, tokens], &self.inputs.c)?,
            ids: builder.input_ids(&[1], &[0])?,
        };
        let result = builder.ssm_scan(inputs)?;
        let mut graph = builder.build_repeated(&[result], steps)?;
        Ok(Peer { us: timing::median_us(steps, || graph.run())?, result: graph.read_f32(result)? })
    }
}
