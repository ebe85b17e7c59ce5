mod bind;
mod load;

use lutquant::Gate;

use crate::blueprint::{Matrix, Norm, Reader};
use crate::error::{Result, malformed, unsupported};

const MAX_EXPERTS: usize = 512;

/// A gated feed-forward network, a mixture of them, or both.
pub struct FeedForward {
    norm: Norm,
    gate: Gate,
    mixture: Option<Mixture>,
    /// The only network, or the shared expert.
    dense: Option<Network>,
    /// One row, whose sigmoid weights the shared expert.
    dense_weight: Option<Matrix>,
}

/// `down(gate(x) ⊙ up(x))`
struct Network {
    gate: Matrix,
    up: Matrix,
    down: Matrix,
}

struct Mixture {
    router: Matrix,
    slots: usize,
    experts: Network,
}

impl FeedForward {
    pub fn dense(layer: &Reader<'_>, norm: &str) -> Result<Self> {
        if let Some(experts @ 1..) = layer.count("expert_count")? {
            let stated = format!("{} = {experts}", layer.key("expert_count"));
            return Err(unsupported(stated, format!("a '{}' model has no experts here", layer.architecture)));
        }
        let dense = Some(Network::read(layer, "", &[], layer.size("feed_forward_length")?)?);
        Ok(Self { norm: layer.norm(norm)?, gate: Gate::SwiGlu, mixture: None, dense, dense_weight: None })
    }

    /// `length` is the key for the rows of an expert's gate.
    pub fn experts(layer: &Reader<'_>, norm: &str, length: &str) -> Result<Self> {
        let (count, slots) = (layer.size_up_to("expert_count", MAX_EXPERTS)?, layer.size("expert_used_count")?);
        if slots > count {
            return Err(malformed(format!(
                "{} is {slots}, but there are {count} experts",
                layer.key("expert_used_count")
            )));
        }
        let (router, experts) = (
            layer.matrix("ffn_gate_inp", &[count, layer.width])?,
            Network::read(layer, "_exps", &[count], layer.size(length)?)?,
        );
        let mixture = Some(Mixture { router, slots, experts });
        Ok(Self { norm: layer.norm(norm)?, gate: Gate::SwiGlu, mixture, dense: None, dense_weight: None })
    }

    /// Adds an expert that every token uses, if the file has one.
    pub fn with_shared(self, layer: &Reader<'_>) -> Result<Self> {
        let length = layer.count("expert_shared_feed_forward_length")?.filter(|&length| length > 0);
        Ok(Self { dense: length.map(|length| Network::read(layer, "_shexp", &[], length)).transpose()?, ..self })
    }

    pub fn with_gated_shared(self, layer: &Reader<'_>) -> Result<Self> {
        let dense = Some(Network::read(layer, "_shexp", &[], layer.size("expert_shared_feed_forward_length")?)?);
        Ok(Self { dense, dense_weight: Some(layer.matrix("ffn_gate_inp_shexp", &[1, layer.width])?), ..self })
    }

    pub fn with_gate(self, gate: Gate) -> Self {
        Self { gate, ..self }
    }
}

impl Network {
    /// `experts` is their number, or empty.
    fn read(layer: &Reader<'_>, suffix: &str, experts: &[usize], length: usize) -> Result<Self> {
        let matrix =
            |part: &str, shape: [usize; 2]| layer.matrix(&format!("ffn_{part}{suffix}"), &[experts, &shape].concat());
        let (gate, up) = if layer.has(&format!("ffn_gate_up{suffix}.weight")) {
            let both = matrix("gate_up", [2 * length, layer.width])?;
            (both.only(0..length), both.only(length..2 * length))
        } else {
            (matrix("gate", [length, layer.width])?, matrix("up", [length, layer.width])?)
        };
        Ok(Self { gate, up, down: matrix("down", [layer.width, length])? })
    }
}
