//! Draws a tensor's numbers.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};

use lutquant::Format;
use lutquant::synthetic::{Random, scale_for_rms};
use lutquant_files::ElementType;
use rayon::prelude::*;

use crate::{Recipe, Tensor};

pub struct Planned {
    pub name: String,
    pub shape: Vec<usize>,
    pub fill: Fill,
}

#[derive(Clone, Copy)]
pub enum Fill {
    /// f32, between two bounds.
    Uniform(f32, f32),
    /// f32 of about this size, with either sign.
    Signed(f32),
    /// Blocks whose results have about this size, for inputs of size 1.
    Matrix(Format, f32),
    /// The same, but a tenth of it for tokens that do not print.
    Table(Format, f32),
    /// f32. Some experts' rows are larger than others, so that they are picked several times as often, as real ones are.
    Router,
}

impl Planned {
    pub fn element_type(&self) -> ElementType {
        match self.fill {
            Fill::Matrix(format, _) | Fill::Table(format, _) => ElementType::from_ggml_id(format.ggml_id()),
            _ => ElementType::F32,
        }
    }

    pub fn wide_shape(&self) -> Vec<u64> {
        self.shape.iter().map(|&size| size as u64).collect()
    }

    pub fn draw(&self, recipe: &Recipe) -> Tensor {
        let (&length, outer) = self.shape.split_last().expect("a tensor has an axis");
        let (seed, per_weight) = (
            self.name.bytes().fold(0, |seed, byte| Random(seed ^ u64::from(byte)).bits()),
            (length as f32).sqrt().recip(),
        );
        let unit = match self.fill {
            Fill::Matrix(format, _) | Fill::Table(format, _) => unit_scale(format) * per_weight,
            _ => 0.0,
        };
        let row = |row: usize| {
            let mut random = Random(Random(seed ^ row as u64).bits());
            let floats = |random: &mut Random, number: &dyn Fn(f32) -> f32| {
                bytemuck::cast_slice(&random.values(length).into_iter().map(number).collect::<Vec<f32>>()).to_vec()
            };
            let prints = recipe.printable.is_empty() || recipe.printable.get(row) == Some(&true);
            match self.fill {
                Fill::Uniform(low, high) => floats(&mut random, &|draw| low + (high - low) * (draw + 1.0) / 2.0),
                Fill::Signed(size) => floats(&mut random, &|draw| size * (0.5 + draw.abs()).copysign(draw)),
                Fill::Table(format, gain) if !prints => random.blocks(format, length, 0.1 * gain * unit),
                Fill::Matrix(format, gain) | Fill::Table(format, gain) => random.blocks(format, length, gain * unit),
                Fill::Router => {
                    let size = 3f32.sqrt() * per_weight * (1.0 + 0.3 * random.signed());
                    floats(&mut random, &|draw| size * draw)
                }
            }
        };
        let rows: Vec<Vec<u8>> = (0..outer.iter().product()).into_par_iter().map(row).collect();
        Tensor {
            name: self.name.clone(),
            element_type: self.element_type(),
            shape: self.wide_shape(),
            bytes: rows.concat(),
        }
    }
}

/// The scale at which a format's random blocks hold weights of size 1.
fn unit_scale(format: Format) -> f32 {
    static KNOWN: LazyLock<Mutex<HashMap<Format, f32>>> = LazyLock::new(Mutex::default);
    // Its last bits depend on the platform's `powf`.
    let measure = || f32::from_bits((scale_for_rms(format, 1.0 / 32.0) * 32.0).to_bits() & 0xFFF8_0000);
    *KNOWN.lock().expect("measuring does not panic").entry(format).or_insert_with(measure)
}
