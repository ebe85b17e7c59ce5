//! `lutquant ssm-scan`: the selective scan of the arrays in one file.

use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail, ensure};
use lutquant::files::Model;
use lutquant::{Context, ScanInputs, ScanShape, Sequences, SsmScan};

use crate::npy::Array;
use crate::options::Options;
use crate::output::Output;
use crate::pieces::{items_per_piece, ranges};
use crate::{print, safetensors};

#[derive(clap::Args)]
pub struct Arguments {
    /// Holds state [slots, heads, head size, state size], x [sequences, tokens, heads, head size],
    /// dt [sequences, tokens, heads], a [heads] or [heads, state size], b and c [sequences, tokens, groups, state size],
    /// and optionally ids [sequences]
    #[arg(value_name = "IN.safetensors")]
    input: PathBuf,
    /// Where to write y, in the shape of x, and the final state of each sequence
    #[arg(short, long, value_name = "OUT.safetensors")]
    output: PathBuf,
}

pub async fn run(arguments: &Arguments, options: &Options) -> Result<()> {
    let file = Model::open(&arguments.input)?;
    let scan = Scan::read(&file)?;
    let y_shape = &scan.inputs.x.shape;
    let state_shape = [&y_shape[..y_shape.len() - 3], &scan.slot_shape].concat();
    let mut output = safetensors::create(&arguments.output, file.paths(), &[("y", y_shape), ("state", &state_shape)])?;
    if !state_shape.contains(&0) || !y_shape.contains(&0) {
        let gpu = options.open_gpu().await?;
        let op = gpu.ssm_scan(scan.shape).precision(options.precision()).prepare().await?;
        scan.run(&gpu, &op, &mut output).await?;
    }
    output.finish()?;
    let report =
        serde_json::json!({ "output": arguments.output.to_string_lossy(), "y": y_shape, "state": state_shape });
    if options.json { print::json(&report) } else { Ok(()) }
}

/// Arrays whose shapes agree.
struct Scan {
    shape: ScanShape,
    slot_shape: [usize; 3],
    sequences: usize,
    tokens: usize,
    inputs: ScanInputs<Array<f32>>,
    state: Vec<f32>,
    slots: usize,
    ids: Option<Vec<i64>>,
}

impl Scan {
    /// For one sequence, the arrays may leave out their first axis.
    fn read(file: &Model) -> Result<Self> {
        let [state, x, dt, a, b, c] =
            ["state", "x", "dt", "a", "b", "c"].map(|name| safetensors::read_floats(file, name));
        let (state, x, dt, a, b, c) = (state?, x?, dt?, a?, b?, c?);
        let (sequences, tokens, heads, head_size) = match x.shape[..] {
            [sequences, tokens, heads, head_size] => (sequences, tokens, heads, head_size),
            [tokens, heads, head_size] => (1, tokens, heads, head_size),
            _ => bail!("x has shape {:?}, but must be [sequences, tokens, heads, head size]", x.shape),
        };
        let expect = |name: &str, actual: &[usize], expected: &[usize]| {
            ensure!(
                actual == expected,
                "{name} has shape {actual:?}, but with x of {:?} it must be {expected:?}",
                x.shape
            );
            Ok(())
        };
        let (slots, state_size) = match state.shape[..] {
            [slots, _, _, state_size] => (slots, state_size),
            [_, _, state_size] => (1, state_size),
            _ => bail!("state has shape {:?}, but must be [slots, heads, head size, state size]", state.shape),
        };
        let (slot_shape, columns) = ([heads, head_size, state_size], &x.shape[..x.shape.len() - 2]);
        let groups = b.shape.get(columns.len()).filter(|_| b.shape.len() == x.shape.len()).copied().unwrap_or(1);
        expect("state", &state.shape, &[&state.shape[..state.shape.len() - 3], &slot_shape].concat())?;
        expect("dt", &dt.shape, &[columns, &[heads]].concat())?;
        expect("b", &b.shape, &[columns, &[groups, state_size]].concat())?;
        expect("c", &c.shape, &b.shape)?;
        ensure!(heads.is_multiple_of(groups), "x has {heads} heads, which the {groups} groups of b do not divide");
        let shape = match a.shape[..] {
            [count] | [count, 1] if count == heads => ScanShape::mamba2(heads, head_size, state_size),
            _ if a.shape == [heads, state_size] => ScanShape::mamba1(heads, head_size, state_size),
            _ => bail!("a has shape {:?}, but must be [{heads}] or [{heads}, {state_size}]", a.shape),
        };

        let ids = file.info("ids").map(|_| safetensors::read_ids(file, "ids")).transpose()?;
        match &ids {
            Some(ids) => expect("ids", &ids.shape, &[sequences])?,
            None => ensure!(slots >= sequences, "state has {slots} slots, but without ids x needs {sequences}"),
        }
        // Without tokens, x holds no bytes to vouch for its number of sequences.
        let final_numbers = slot_shape.into_iter().try_fold(sequences, usize::checked_mul);
        final_numbers.filter(|&numbers| numbers < 1 << 40).context("the final state is impossibly large")?;
        let (inputs, ids) = (ScanInputs { x, dt, a, b, c }, ids.map(|ids| ids.values));
        Ok(Self { shape: shape.groups(groups), slot_shape, sequences, tokens, inputs, state: state.values, slots, ids })
    }

    /// Writes y piece by piece, and then the final states. A piece is some whole sequences, or some tokens of one.
    async fn run(&self, gpu: &Context, op: &SsmScan, output: &mut Output) -> Result<()> {
        let ScanInputs { x, dt, a, b, c } = &self.inputs;
        let length_of = |array: &Array<f32>| array.values.len() / (self.sequences * self.tokens).max(1);
        let most_columns = items_per_piece(length_of(x).max(length_of(b)));
        let most_sequences = items_per_piece(self.slot_length()).min(most_columns / self.tokens.max(1)).max(1);
        let (a, mut final_states) = (gpu.create_buffer(&a.values).await?, Vec::<f32>::new());
        for sequences in ranges(self.sequences, most_sequences) {
            let (state, ids) = self.initial_states(sequences.clone());
            let (state, ids) = (gpu.create_buffer(&state).await?, gpu.create_buffer(&ids).await?);
            for tokens in ranges(self.tokens, most_columns) {
                let columns =
                    sequences.start * self.tokens + tokens.start..(sequences.end - 1) * self.tokens + tokens.end;
                let [x, dt, b, c] = [x, dt, b, c].map(|array| {
                    gpu.create_buffer(&array.values[columns.start * length_of(array)..columns.end * length_of(array)])
                });
                let inputs = ScanInputs { x: &x.await?, dt: &dt.await?, a: &a, b: &b.await?, c: &c.await? };
                let y = gpu.create_zeroed_buffer(inputs.x.size()).await?;
                let states = Sequences::new(sequences.len(), &state).ids(&ids, sequences.len());
                gpu.submit(&op.bind(inputs, states, &y, tokens.len())?).await?;
                output.write(&gpu.read::<u8>(&y).await?)?;
            }
            final_states.extend(gpu.read::<f32>(&state).await?);
        }
        output.write(bytemuck::cast_slice(&final_states))
    }

    fn slot_length(&self) -> usize {
        self.slot_shape.iter().product()
    }

    /// A slot of its own for each sequence, so that ids may repeat, and ids into those that stay out of range if they were.
    fn initial_states(&self, sequences: Range<usize>) -> (Vec<f32>, Vec<i32>) {
        let length = self.slot_length();
        let (mut states, mut ids) = (vec![0.0; sequences.len() * length], vec![-1; sequences.len()]);
        for (index, sequence) in sequences.enumerate() {
            let slot = self.ids.as_ref().map_or(Some(sequence), |ids| ids[sequence].try_into().ok());
            if let Some(slot) = slot.filter(|&slot| slot < self.slots) {
                states[index * length..][..length].copy_from_slice(&self.state[slot * length..][..length]);
                ids[index] = index as i32;
            }
        }
        (states, ids)
    }
}
