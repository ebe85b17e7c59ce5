use futures_util::future::{try_join, try_join3};
use lutquant::wgpu::Buffer;
use lutquant::{Experts, Gate, Matmul, ProductBuilder, Router};

use super::bind::bind;
use super::{FeedForward, Mixture, Network};
use crate::blocks::{Block, Loaded, loaded};
use crate::blueprint::Matrix;
use crate::error::Result;
use crate::load::{Joint, Loader, Product};
use crate::tasks::{BoxFuture, only_with};

/// A [`Network`] of matmuls or of experts.
pub(super) struct LoadedNetwork<Op> {
    /// If it could not be joined with the up: its own op, and where that leaves the gates.
    pub gate: Option<(Op, Buffer)>,
    up: Op,
    pub hidden: Buffer,
    pub down: Op,
}

pub(super) struct LoadedDense {
    pub network: LoadedNetwork<Matmul>,
    /// The op of the shared expert's weight, and where it leaves that.
    pub weight: Option<(Matmul, Buffer)>,
}

pub(super) struct LoadedMixture {
    pub scores: Matmul,
    pub logits: Buffer,
    pub router: Router,
    pub ids: Buffer,
    pub weights: Buffer,
    pub experts: LoadedNetwork<Experts>,
}

impl Block for FeedForward {
    fn load<'a>(&'a self, loader: &'a Loader<'_>, _: Vec<Buffer>) -> BoxFuture<'a, Result<Loaded>> {
        Box::pin(async move {
            let gains = loader.vector(&self.norm.gains).await?;
            let parts = Parts { loader, gains: &gains, epsilon: self.norm.epsilon, gate: self.gate };
            let (mixture, dense) = try_join(
                only_with(self.mixture.as_ref().map(|mixture| parts.mixture(mixture))),
                only_with(self.dense.as_ref().map(|dense| parts.dense(dense, self.dense_weight.as_ref()))),
            )
            .await?;
            loaded(move |pass| bind(pass, mixture.as_ref(), dense.as_ref()))
        })
    }
}

impl<Op: Clone> LoadedNetwork<Op> {
    pub fn gated_up(&self, with_gates: impl Fn(&Op, &Buffer) -> Op) -> Op {
        self.gate.as_ref().map_or_else(|| self.up.clone(), |(_, gates)| with_gates(&self.up, gates))
    }
}

/// What loading any part of a block takes.
struct Parts<'a, 'file> {
    loader: &'a Loader<'file>,
    gains: &'a [f32],
    epsilon: f32,
    gate: Gate,
}

impl Parts<'_, '_> {
    async fn dense(&self, dense: &Network, weight: Option<&Matrix>) -> Result<LoadedDense> {
        let down = |op: ProductBuilder<'static>| if weight.is_some() { op.gate_against(Gate::Sigmoid, 1) } else { op };
        let network = self.network(dense, 1, ["gates", "hidden"], down);
        let (network, weight) =
            try_join(network, only_with(weight.map(|row| self.scores(row, "shared weight")))).await?;
        Ok(LoadedDense { network, weight })
    }

    async fn mixture(&self, mixture: &Mixture) -> Result<LoadedMixture> {
        let (loader, slots) = (self.loader, mixture.slots);
        let down = |op: ProductBuilder<'static, Experts>| op.input_per_slot(true).sum_slots(true);
        let experts = self.network(&mixture.experts, slots, ["expert gates", "expert hidden"], down);
        let router = async { Ok(loader.resources.gpu.router(mixture.router.rows.len(), slots).prepare().await?) };
        let ((scores, logits), experts, router) =
            try_join3(self.scores(&mixture.router, "router logits"), experts, router).await?;
        let (ids, weights) = (loader.scratch("ids", slots).await?, loader.scratch("routing weights", slots).await?);
        Ok(LoadedMixture { scores, logits, router, ids, weights, experts })
    }

    async fn scores(&self, matrix: &Matrix, role: &'static str) -> Result<(Matmul, Buffer)> {
        let op = self.loader.matmul(Joint::of(matrix), |op| self.normed(op)).await?;
        Ok((op, self.loader.scratch(role, matrix.rows.len()).await?))
    }

    /// `roles` name the buffers of the gates and of the hidden numbers.
    async fn network<Op: Product>(
        &self,
        Network { gate, up, down }: &Network,
        slots: usize,
        roles: [&'static str; 2],
        set_up_down: impl FnOnce(ProductBuilder<'static, Op>) -> ProductBuilder<'static, Op>,
    ) -> Result<LoadedNetwork<Op>> {
        let (loader, length) = (self.loader, up.rows.len());
        let is_joined = loader.can_join(gate, up).await?;
        let gate_apart = async {
            let op = loader.product(Joint::of(gate), slots, |op| self.normed(op)).await?;
            Ok((op, loader.scratch(roles[0], slots * length).await?))
        };
        let gated = |op| {
            if is_joined { self.normed(op).gate(self.gate) } else { self.normed(op).gate_against(self.gate, length) }
        };
        let (gate, up, down) = try_join3(
            only_with((!is_joined).then_some(gate_apart)),
            loader.product(if is_joined { Joint::Alternating([gate, up]) } else { Joint::of(up) }, slots, gated),
            loader.product(Joint::of(down), slots, |op| set_up_down(loader.adding(op))),
        )
        .await?;
        Ok(LoadedNetwork { gate, up, hidden: loader.scratch(roles[1], slots * length).await?, down })
    }

    fn normed<Op>(&self, op: ProductBuilder<'static, Op>) -> ProductBuilder<'static, Op> {
        op.rms_norm(self.gains.to_vec(), self.epsilon)
    }
}
