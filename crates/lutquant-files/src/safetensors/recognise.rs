//! Tells a quantized weight's layout from the names and types of its parts.

use super::comfy::{Marks, Verdict};
use super::layout::{COMFY, DEEPSEEK, FUSED_EXPERTS, GPT_OSS, Layout, MODELOPT, PACKED_MXFP4, PACKED_NVFP4, QUARK};
use crate::ElementType::{BOOL, F8_E4M3, F8_E4M3FNUZ, F8_E5M2, F8_E5M2FNUZ, F8_E8M0, I8, I32, U8, U32};
use crate::catalog::Catalog;
use crate::{TensorInfo, companions};

/// What schemes that are not read call their codes, in place of `weight`.
const FOREIGN_CODES: [(&str, &str); 6] = [
    ("qweight", "GPTQ's or AWQ's integer packing"),
    ("q_weight", "EXL2's packing"),
    ("trellis", "EXL3's packing"),
    ("W_q", "HQQ's packing"),
    ("_weight_qdata", "torchao's packing"),
    ("weight._data", "Quanto's packing"),
];

/// A stored tensor that holds the codes of a quantized weight, or may do so.
pub(super) struct Weight<'a> {
    pub(super) codes: &'a TensorInfo,
    /// What it is listed as.
    pub(super) name: &'a str,
    /// What the names of its parts begin with.
    pub(super) stem: String,
    /// Its layout, or none if it has no parts; or why it is refused.
    pub(super) layout: Result<Option<&'static Layout>, String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Naming {
    /// `NAME_blocks` or `NAME.blocks`.
    Blocks,
    /// `LAYER.weight_packed`.
    Packed,
    /// `LAYER.weight`.
    Layer,
    /// `NAME`, with parts such as `NAME_weight_scale`.
    Bare,
    Foreign(&'static str),
}

impl<'a> Weight<'a> {
    pub(super) fn recognise(codes: &'a TensorInfo, stored: &Catalog, marks: &Marks) -> Option<Self> {
        let (naming, name, stem) = naming(codes)?;
        let mut weight = Self { codes, name, stem, layout: Ok(None) };
        weight.layout = weight.marked_layout(naming, stored, marks);
        Some(weight)
    }

    /// The parts beside the codes, as far as they are there.
    pub(super) fn parts<'s>(&self, stored: &'s Catalog) -> Vec<&'s str> {
        let parts = self.layout.iter().flatten().flat_map(|layout| layout.parts());
        parts.filter_map(|part| self.part(stored, part)).map(TensorInfo::name).collect()
    }

    fn part<'s>(&self, stored: &'s Catalog, part: &str) -> Option<&'s TensorInfo> {
        stored.get(&format!("{}{part}", self.stem))
    }

    fn marked_layout(
        &self,
        naming: Naming,
        stored: &Catalog,
        marks: &Marks,
    ) -> Result<Option<&'static Layout>, String> {
        if let Some(reason) = companions::known_scheme(stored, self.name) {
            return Err(reason);
        }
        match marks.verdict(self.name, self.codes) {
            Verdict::Unmarked => self.layout_by_parts(naming, stored),
            Verdict::Nvfp4 if naming == Naming::Layer => Ok(Some(&COMFY)),
            Verdict::Nvfp4 => Err(format!("it is marked as {}, but its codes are '{}'", COMFY.name, self.codes.name)),
            Verdict::Refused(reason) => Err(reason),
            Verdict::InDoubt(doubt) => match self.layout_by_parts(naming, stored)? {
                Some(layout) if *layout == MODELOPT => {
                    Err(format!("it looks like ComfyUI's or {}, but {doubt}", layout.name))
                }
                Some(layout) => Err(format!("it looks like {}, but {doubt}", layout.name)),
                None => Ok(None),
            },
        }
    }

    fn layout_by_parts(&self, naming: Naming, stored: &Catalog) -> Result<Option<&'static Layout>, String> {
        let part = |part| self.part(stored, part);
        let (nvfp4, mxfp4, tensor_scale) = match naming {
            Naming::Foreign(scheme) => return Err(format!("it has {scheme}")),
            Naming::Blocks => return Ok(Some(&GPT_OSS)),
            Naming::Packed => (&PACKED_NVFP4, Some(&PACKED_MXFP4), part("weight_global_scale")),
            Naming::Layer => (&MODELOPT, Some(&QUARK), part("weight_scale_2")),
            // `NAME_weight_scale` is then the scale of `NAME_weight`.
            Naming::Bare if part("weight").is_some() => return Ok(None),
            Naming::Bare => (&FUSED_EXPERTS, None, part("weight_scale_2")),
        };
        let (codes, scales) = (self.codes.element_type, part("weight_scale"));
        let layer_scale = part("scale").filter(|_| naming == Naming::Layer);
        let Some(witness) = scales.or(tensor_scale).or(layer_scale) else {
            return match naming {
                Naming::Packed => Err(format!(
                    "it looks like compressed-tensors' packing, but its part '{}_scale' is not in the model",
                    self.name
                )),
                _ => Ok(None),
            };
        };
        match (codes, scales.map(TensorInfo::element_type)) {
            (U8, scales) if tensor_scale.is_some() || scales == Some(F8_E4M3) => Ok(Some(nvfp4)),
            (U8, Some(U8 | F8_E8M0)) if mxfp4.is_some() => Ok(mxfp4),
            (I8, None) if layer_scale.is_some_and(|scale| scale.element_type == F8_E8M0) => Ok(Some(&DEEPSEEK)),
            _ => Err(format!(
                "it looks like {}, which is not read: it is {} with {}",
                self.scheme_by_type(),
                self.codes.summary(),
                witness.summary()
            )),
        }
    }

    /// The likeliest scheme for codes of this type that have scales, but no FP4 layout.
    pub(super) fn scheme_by_type(&self) -> String {
        match self.codes.element_type {
            F8_E4M3 | F8_E4M3FNUZ | F8_E5M2 | F8_E5M2FNUZ => "scaled FP8".to_owned(),
            I8 => "scaled INT8".to_owned(),
            codes @ (U8 | I32 | U32) => format!("scaled codes packed in {codes}"),
            codes => format!("scaled {codes}"),
        }
    }
}

/// How a tensor that may hold codes is named, the name of its weight, and the stem of its parts.
fn naming(tensor: &TensorInfo) -> Option<(Naming, &str, String)> {
    let (name, element_type) = (tensor.name(), tensor.element_type);
    let ends_in = |part: &str| name.strip_suffix(part).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    if let Some(&(_, scheme)) = FOREIGN_CODES.iter().find(|(codes, _)| ends_in(codes)) {
        // Floats named `W_q` are an attention layer's queries.
        return (ends_in("qweight") || !element_type.is_plain_float())
            .then(|| (Naming::Foreign(scheme), name, String::new()));
    }
    if let Some(layer) = name.strip_suffix("weight_packed") {
        return Some((Naming::Packed, name.strip_suffix("_packed")?, layer.to_owned()));
    }
    // Scales beside floats are left over from calibration.
    if element_type.is_plain_float() {
        return None;
    }
    if let Some(stem) = name.strip_suffix("blocks").filter(|_| element_type == U8)
        && let Some(weight) = stem.strip_suffix(['_', '.'])
    {
        return Some((Naming::Blocks, weight, stem.to_owned()));
    }
    if let Some(layer) = name.strip_suffix("weight") {
        return Some((Naming::Layer, name, layer.to_owned()));
    }
    // Under any other name, wider integers are more likely ids or counts than weights.
    let is_narrow = element_type != BOOL && element_type.block().is_some_and(|(weights, bytes)| bytes <= weights);
    let is_scale = name.rsplit('.').next().is_some_and(|last| last.contains("scale"));
    (is_narrow && tensor.shape.len() > 1 && !is_scale).then(|| (Naming::Bare, name, format!("{name}_")))
}
