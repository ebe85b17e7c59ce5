//! The matmuls with which attention and the recurrent blocks start and end.

use futures_util::future::{try_join, try_join_all};
use lutquant::wgpu::Buffer;
use lutquant::{Call, Matmul, View};

use crate::blueprint::{Matrix, Norm};
use crate::error::Result;
use crate::load::{Joint, Loader};
use crate::model::Binder;

/// The matrices that a block multiplies the norm of the residual by, and the one that its result goes through.
pub struct Projections {
    pub norm: Norm,
    pub inputs: Vec<Matrix>,
    pub output: Matrix,
}

/// [`Projections`] on the GPU.
pub struct Projector {
    inputs: Vec<Matmul>,
    output: Matmul,
    projected: Buffer,
    stride: usize,
    pub mixed: Buffer,
}

impl Projections {
    pub async fn load(&self, loader: &Loader<'_>) -> Result<Projector> {
        let gains = loader.vector(&self.norm.gains).await?;
        let mut inputs = Vec::new();
        for joint in loader.stacks(&self.inputs).await? {
            inputs.push(loader.matmul(joint, |op| op.rms_norm(gains.clone(), self.norm.epsilon)));
        }
        let output = loader.matmul(Joint::of(&self.output), |op| loader.adding(op));
        let (inputs, output) = try_join(try_join_all(inputs), output).await?;
        let (projected, mixed) = (self.projected(loader).await?, self.mixed(loader).await?);
        Ok(Projector { inputs, output, projected, stride: self.stride(), mixed })
    }

    /// Where each token's results of all inputs lie side by side.
    pub async fn projected(&self, loader: &Loader<'_>) -> Result<Buffer> {
        loader.scratch("projected", self.stride()).await
    }

    /// What the output reads.
    pub async fn mixed(&self, loader: &Loader<'_>) -> Result<Buffer> {
        loader.scratch("mixed", self.output.descriptor.row_length()).await
    }

    fn stride(&self) -> usize {
        self.inputs.iter().map(|matrix| matrix.rows.len()).sum()
    }
}

impl Projector {
    /// Each token's projected numbers, from the `first` on.
    pub fn view(&self, first: usize) -> View<'_> {
        View::strided(self.projected.slice(4 * first as u64..), self.stride)
    }

    pub fn bind_inputs(&self, pass: &Binder<'_>) -> Result<Call> {
        let (mut outputs, mut first) = (Vec::new(), 0);
        for op in &self.inputs {
            outputs.push((op, self.view(first)));
            first += op.weights().descriptor().rows();
        }
        Ok(Matmul::bind_shared(pass.residual, &outputs, pass.count)?)
    }

    pub fn bind_output(&self, pass: &Binder<'_>) -> Result<Call> {
        Ok(self.output.bind(&self.mixed, pass.residual, pass.count)?)
    }
}
