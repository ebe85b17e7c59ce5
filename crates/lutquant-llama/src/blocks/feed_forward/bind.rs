use lutquant::wgpu::Buffer;
use lutquant::{Matmul, View};

use super::load::{LoadedDense, LoadedMixture};
use crate::error::Result;
use crate::model::Binder;

/// All that reads the residual comes before all that adds to it.
pub(super) fn bind(pass: &mut Binder<'_>, mixture: Option<&LoadedMixture>, dense: Option<&LoadedDense>) -> Result<()> {
    let (x, count) = (pass.residual, pass.count);
    let up = dense.map(|dense| dense.network.gated_up(|up, gates| up.with_gates(gates)));
    let mut readers: Vec<(&Matmul, &Buffer)> = Vec::new();
    readers.extend(mixture.map(|mixture| (&mixture.scores, &mixture.logits)));
    if let Some((dense, up)) = dense.zip(up.as_ref()) {
        readers.extend(dense.weight.iter().chain(&dense.network.gate).map(|(op, output)| (op, output)));
        readers.push((up, &dense.network.hidden));
    }
    let readers: Vec<(&Matmul, View<'_>)> = readers.into_iter().map(|(op, output)| (op, output.into())).collect();
    pass.push(if dense.is_some() { "gate_and_up" } else { "router_scores" }, Matmul::bind_shared(x, &readers, count)?);

    if let Some(LoadedMixture { logits, router, ids, weights, experts, .. }) = mixture {
        pass.push("router", router.bind(logits, ids, weights, count)?);
        if let Some((gate, gates)) = &experts.gate {
            pass.push("experts_gate_and_up", gate.bind(x, ids, gates, count)?);
        }
        let up = experts.gated_up(|up, gates| up.with_gates(gates));
        pass.push("experts_gate_and_up", up.bind(x, ids, &experts.hidden, count)?);
        pass.push("experts_down", experts.down.bind_summed(&experts.hidden, ids, weights, x, count)?);
    }
    if let Some(LoadedDense { network, weight }) = dense {
        let down =
            weight.as_ref().map_or_else(|| network.down.clone(), |(_, weights)| network.down.with_gates(weights));
        pass.push("down", down.bind(&network.hidden, x, count)?);
    }
    Ok(())
}
