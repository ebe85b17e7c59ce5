//! What becomes of a matmul's sums: the parameters of epilogue.wgsl and output.wgsl.

use lutquant_shaders::Shader;

use crate::FloatType;

/// An activation that makes one output from two numbers, a gate and an up. See
/// [`ProductBuilder::gate`](crate::ProductBuilder::gate) and [`gate_against`](crate::ProductBuilder::gate_against).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Gate {
    /// `gate * sigmoid(gate) * up`.
    SwiGlu,
    /// gpt-oss's variant: with `g = min(gate, 7)`, it is `g * sigmoid(1.702 * g) * (clamp(up, -7, 7) + 1)`.
    SwiGluGptOss,
    /// `gelu(gate) * up`, in the form that ggml's `GEGLU` has:
    /// `gelu(g) = g / 2 * (1 + tanh(√(2/π) * (g + 0.044715 * g³)))`.
    GeGlu,
    /// `sigmoid(gate) * up`.
    Sigmoid,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Epilogue {
    pub has_scales: bool,
    pub has_biases: bool,
    pub gate: Option<Gate>,
    /// If the gates are in a buffer, the rows that share one.
    pub rows_per_gate: Option<u32>,
    /// If the experts' results are summed, the slots of a token. The kernel then leaves `output` to that pass.
    pub summed_slots: Option<u32>,
    pub output: Output,
}

/// How results are written.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Output {
    pub has_scale: bool,
    pub accumulate: bool,
    pub number: FloatType,
}

impl Epilogue {
    /// Either gives the rows both.
    pub fn has_scale_and_bias(&self) -> bool {
        self.has_scales || self.has_biases
    }

    pub fn rows_per_value(&self) -> u32 {
        if self.gate.is_some() && self.rows_per_gate.is_none() { 2 } else { 1 }
    }

    pub fn kernel_output(&self) -> Output {
        if self.summed_slots.is_some() { Output::default() } else { self.output }
    }

    pub fn add_to(&self, shader: Shader) -> Shader {
        let gate = match self.gate {
            None => "NO_GATE",
            Some(Gate::SwiGlu) => "SWIGLU",
            Some(Gate::SwiGluGptOss) => "SWIGLU_GPT_OSS",
            Some(Gate::GeGlu) => "GEGLU",
            Some(Gate::Sigmoid) => "SIGMOID",
        };
        (self.kernel_output().add_to(shader))
            .param("HAS_SCALE_AND_BIAS", self.has_scale_and_bias())
            .param("GATE", gate)
            .param("ROWS_PER_GATE", self.rows_per_gate.unwrap_or(0))
    }
}

impl Output {
    pub fn add_to(&self, shader: Shader) -> Shader {
        shader
            .param("HAS_OUTPUT_SCALE", self.has_scale)
            .param("ACCUMULATE", self.accumulate)
            .param("OUTPUT", self.number.in_wgsl())
    }
}
