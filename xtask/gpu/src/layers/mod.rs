//! Whole layers with random weights, as lutquant runs them and as llama.cpp does. `agree` and `bench` share them.

pub mod delta_net;
pub mod experts;

use anyhow::Result;
use lutquant::synthetic::{Random, scale_for_rms};
use lutquant::{Format, Matrix};

use crate::ggml::{GraphBuilder, Tensor};

pub const EPSILON: f32 = 1e-6;

/// A norm's gains, which lie around 1.
pub fn gains(count: usize, seed: u64) -> Vec<f32> {
    Random(seed).values(count).iter().map(|draw| 1.0 + draw / 2.0).collect()
}

/// Random weights, as both sides take them.
pub struct Blocks {
    format: Format,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

impl Blocks {
    pub fn random(format: Format, shape: &[usize], rms: f32, seed: u64) -> Self {
        let bytes = Random(seed).blocks(format, shape.iter().product(), scale_for_rms(format, rms));
        Self { format, shape: shape.to_vec(), bytes }
    }

    pub fn matrix(&self) -> Result<Matrix<'_>> {
        Ok(Matrix::new(self.format, &self.shape, &self.bytes)?)
    }

    pub fn input<'data>(&'data self, graph: &mut GraphBuilder<'_, 'data>) -> Result<Tensor> {
        let fastest_first: Vec<usize> = self.shape.iter().rev().copied().collect();
        graph.input(self.format.ggml_id(), &fastest_first, &self.bytes)
    }

    pub fn times<'data>(&'data self, graph: &mut GraphBuilder<'_, 'data>, dims: &[usize], x: &[f32]) -> Result<Tensor> {
        let (weights, x) = (self.input(graph)?, graph.input_f32(dims, x)?);
        graph.mul_mat(weights, x)
    }
}
