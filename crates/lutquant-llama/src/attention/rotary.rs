//! Rotary positions: their frequencies under each scaling, and the table of turns that the kernels read.

use std::f64::consts::TAU;

use lutquant::files::Value;

use crate::blueprint::{Reader, Vector};
use crate::error::{Result, malformed, unsupported};

/// A position's turn is that of its remainder by this, followed by that of the rest. So the table stays small at any
/// context, and no GPU has to take the sine of a large angle.
pub const FINE_POSITIONS: usize = 256;
const MAX_HEAD_SIZE: usize = 256;

/// Which numbers of a head turn together.
#[derive(Clone, Copy, PartialEq)]
pub enum Pairs {
    Adjacent,
    /// One from each half of the numbers that turn.
    Halves,
}

/// How a model turns the heads of its queries and keys.
#[derive(Clone)]
pub struct Rotary {
    pub head_size: usize,
    pub layout: Pairs,
    /// How many turn. The rest of a head is left alone.
    pub pairs: usize,
    /// The radians that each turns by from one position to the next.
    pub(super) frequencies: Vec<f64>,
    /// The factor on the pairs that turn.
    pub(super) magnitude: f64,
    /// Llama 3.1 and later slow some pairs down, to stretch the context.
    pub divisors: Option<Vector>,
}

impl Rotary {
    pub fn none(file: &Reader<'_>) -> Result<Self> {
        let head_size = file.size_or("attention.key_length", file.width / file.size("attention.head_count")?)?;
        if !head_size.is_multiple_of(8) || !(8..=MAX_HEAD_SIZE).contains(&head_size) {
            let reason = format!("it must be a multiple of 8, up to {MAX_HEAD_SIZE}");
            return Err(unsupported(format!("the head size {head_size}"), reason));
        }
        let value_size = file.size_or("attention.value_length", head_size)?;
        if value_size != head_size {
            let stated = format!("{} = {value_size}", file.key("attention.value_length"));
            return Err(unsupported(stated, format!("values must have the size of keys, {head_size}")));
        }
        Ok(Self {
            head_size,
            layout: Pairs::Adjacent,
            pairs: 0,
            frequencies: Vec::new(),
            magnitude: 1.0,
            divisors: None,
        })
    }

    pub fn read(file: &Reader<'_>, layout: Pairs) -> Result<Self> {
        let still = Self::none(file)?;
        let (key, head_size) = (file.key("rope.dimension_count"), still.head_size);
        let turning = file.size_or("rope.dimension_count", head_size)?;
        if turning > head_size || !turning.is_multiple_of(2) {
            return Err(malformed(format!(
                "{key} is {turning}, but must be even and at most the head size, {head_size}"
            )));
        }
        if layout == Pairs::Halves && !turning.is_multiple_of(8) {
            return Err(unsupported(format!("{key} = {turning}"), "it must be a multiple of 8"));
        }
        let is_base = |base: &f64| base.is_finite() && *base > 1.0;
        let base = file.get("rope.freq_base", "a number above 1", |base| base.as_f64().filter(is_base))?.unwrap_or(1e4);
        let scaling = Scaling::read(file, base, turning)?;
        let frequency = |pair: usize| base.powf(-2.0 * pair as f64 / turning as f64) * scaling.of_frequency(pair);
        let (pairs, magnitude) = (turning / 2, scaling.magnitude);
        Ok(Self { layout, pairs, frequencies: (0..pairs).map(frequency).collect(), magnitude, ..still })
    }

    pub fn with_divisors(self, file: &Reader<'_>) -> Result<Self> {
        const NAME: &str = "rope_freqs.weight";
        Ok(Self { divisors: file.has(NAME).then(|| file.vector(NAME, &[self.pairs])).transpose()?, ..self })
    }

    /// For each fine position and then each coarse one, and each octet of a head: four cosines, and four sines.
    pub fn table(&self, context: usize, divisors: &[f32]) -> Vec<[[f32; 4]; 2]> {
        let fine = (0..FINE_POSITIONS).map(|position| (position, self.magnitude));
        let coarse = (0..context).step_by(FINE_POSITIONS).map(|position| (position, 1.0));
        let turns = fine.chain(coarse).flat_map(|(position, magnitude)| {
            let turn = move |pair: usize| {
                let Some(frequency) = self.frequencies.get(pair) else { return [1.0, 0.0] };
                let angle = position as f64 * frequency / divisors.get(pair).map_or(1.0, |&divisor| divisor.into());
                [angle.cos(), angle.sin()].map(|part| (magnitude * part) as f32)
            };
            (0..self.head_size / 8).map(move |octet| {
                let four = [0, 1, 2, 3].map(|pair| turn(4 * octet + pair));
                [0, 1].map(|part| four.map(|turn| turn[part]))
            })
        });
        turns.collect()
    }

    pub fn table_bytes(&self, context: usize) -> u64 {
        4 * (FINE_POSITIONS + context.div_ceil(FINE_POSITIONS)) as u64 * self.head_size as u64
    }
}

/// What stretches a model's positions beyond those of its first training.
struct Scaling {
    factor: f64,
    /// For YaRN: the last pair that keeps its frequency, and the first that is slowed by the whole factor.
    ramp: Option<[f64; 2]>,
    magnitude: f64,
}

impl Scaling {
    fn read(file: &Reader<'_>, base: f64, turning: usize) -> Result<Self> {
        let key = if file.value("rope.scaling.factor").is_some() { "rope.scaling.factor" } else { "rope.scale_linear" };
        let factor = f64::from(file.factor(key)?.unwrap_or(1.0));
        let magnitude = f64::from(file.factor("rope.scaling.attn_factor")?.unwrap_or(1.0));
        match file.get("rope.scaling.type", "text", Value::as_str)?.unwrap_or("linear") {
            "none" => Ok(Self { factor: 1.0, ramp: None, magnitude }),
            "linear" => Ok(Self { factor, ramp: None, magnitude }),
            "yarn" => {
                let original = file.size_or("rope.scaling.original_context_length", file.size("context_length")?)?;
                let pair_with =
                    |turns: f64| turning as f64 * (original as f64 / (TAU * turns)).ln() / (2.0 * base.ln());
                let ramp = [pair_with(32.0).floor().max(0.0), pair_with(1.0).ceil().min(turning as f64 - 1.0)];
                Ok(Self { factor, ramp: Some(ramp), magnitude: magnitude * (1.0 + 0.1 * factor.max(1.0).ln()) })
            }
            other => Err(unsupported(format!("the rotary scaling '{other}'"), "only none, linear and yarn are")),
        }
    }

    fn of_frequency(&self, pair: usize) -> f64 {
        let kept =
            self.ramp.map_or(0.0, |[low, high]| 1.0 - ((pair as f64 - low) / (high - low).max(0.001)).clamp(0.0, 1.0));
        kept + (1.0 - kept) / self.factor
    }
}
