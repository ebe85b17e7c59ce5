//! Recognises the quantized weights that safetensors files spread over several tensors.

use std::collections::HashSet;

use crate::ElementType::{self, F8_E4M3, F8_E8M0, MXFP4, NVFP4, U8};
use crate::catalog::Catalog;
use crate::scale::{Action, ScaleSource};
use crate::{ErrorKind, TensorInfo};

/// Tensors beside `LAYER.weight` that change its meaning, by what follows `LAYER.`, and the scheme that each betrays.
const FOREIGN_PARTS: [(&str, &str); 7] = [
    ("pre_quant_scale", "AWQ's scaling of the input"),
    ("weight_zero_point", "zero points"),
    ("weight_g_idx", "reordered groups"),
    ("weight_scale_inv", "block-scaled FP8"),
    ("weight.absmax", "bitsandbytes' 4-bit packing"),
    ("SCB", "bitsandbytes' 8-bit scaling"),
    ("scales", "MLX packing"),
];

/// Replaces the parts of each FP4 weight with one tensor, and marks the weights of other schemes as refused.
pub(crate) fn assemble(stored: Catalog) -> Result<Catalog, ErrorKind> {
    let mut tensors = Vec::with_capacity(stored.tensors.len());
    let (mut absorbed, mut new_names) = (HashSet::new(), HashSet::new());
    for tensor in &stored.tensors {
        let Some((name, naming)) = naming(tensor, &stored) else {
            tensors.push(tensor.clone());
            continue;
        };
        let mut parts = Parts { stored: &stored, name, codes: tensor, used: Vec::new() };
        let is_taken = name != tensor.name && (stored.get(name).is_some() || !new_names.insert(name));
        if is_taken {
            let mut refused = tensor.clone();
            refused.refuse_layout(format!("it is part of '{name}', but another tensor has that name"));
            tensors.push(refused);
            continue;
        }
        tensors.push(match parts.join(naming) {
            Ok(joined) => {
                absorbed.extend(parts.used);
                joined
            }
            Err(refusal) => TensorInfo { name: name.to_owned(), refusal: Some(refusal.into()), ..tensor.clone() },
        });
    }
    tensors.retain(|tensor| !absorbed.contains(tensor.name()));
    Catalog::new(tensors, stored.metadata)
}

#[derive(Clone, Copy)]
enum Naming {
    /// `NAME_blocks` and `NAME_scales`, or the same with dots.
    GptOss { scales: &'static str },
    /// `LAYER.weight_packed`.
    CompressedTensors,
    /// `LAYER.weight`, with other parts beside it.
    ModelOpt,
    /// `LAYER.qweight`.
    Gptq,
}

/// If `tensor` holds the codes of a quantized weight: that weight's name, and how its other parts are named.
fn naming<'a>(tensor: &'a TensorInfo, stored: &Catalog) -> Option<(&'a str, Naming)> {
    let name = tensor.name();
    for (blocks, scales) in [("_blocks", "_scales"), (".blocks", ".scales")] {
        if let Some(name) = name.strip_suffix(blocks).filter(|_| tensor.element_type == U8) {
            return Some((name, Naming::GptOss { scales }));
        }
    }
    if name.ends_with("weight_packed") {
        return Some((name.strip_suffix("_packed")?, Naming::CompressedTensors));
    }
    if name.rsplit('.').next() == Some("qweight") {
        return Some((name, Naming::Gptq));
    }
    let layer = name.strip_suffix("weight")?;
    let has = |part: &str| stored.get(&format!("{layer}{part}")).is_some();
    let is_quantized = if tensor.element_type.is_plain_float() {
        // Scales beside floats are left over from calibration, but a factor on the input still applies.
        has("pre_quant_scale")
    } else {
        has("weight_scale") || has("weight_scale_2") || FOREIGN_PARTS.iter().any(|(part, _)| has(part))
    };
    is_quantized.then_some((name, Naming::ModelOpt))
}

/// Finds and checks the parts of one weight.
struct Parts<'a> {
    stored: &'a Catalog,
    name: &'a str,
    codes: &'a TensorInfo,
    /// The names of the other parts found so far.
    used: Vec<&'a str>,
}

impl<'a> Parts<'a> {
    fn join(&mut self, naming: Naming) -> Result<TensorInfo, ErrorKind> {
        match naming {
            Naming::Gptq => Err(self.unsupported("it has GPTQ's or AWQ's integer packing".to_owned())),
            Naming::GptOss { scales } => match self.codes.shape() {
                [rows @ .., blocks, 16] => self.fp4(MXFP4, rows, blocks * 32, scales),
                _ => Err(self.unsupported(format!("{} should end in an axis of 16 bytes", self.codes.summary()))),
            },
            Naming::CompressedTensors => {
                let (rows, row_length) = self.packed_shape()?;
                if self.find("_global_scale").is_some() || self.part("_scale")?.element_type == F8_E4M3 {
                    self.nvfp4(rows, row_length, "_global_scale", Action::Divides)
                } else {
                    self.fp4(MXFP4, rows, row_length, "_scale")
                }
            }
            Naming::ModelOpt => {
                let (rows, row_length) = self.packed_shape()?;
                self.nvfp4(rows, row_length, "_scale_2", Action::Multiplies)
            }
        }
    }

    /// The leading axes and row length of codes that are packed two to a byte, and by nothing more elaborate.
    fn packed_shape(&self) -> Result<(&'a [u64], u64), ErrorKind> {
        let layer = self.name.strip_suffix("weight").unwrap_or(self.name);
        for (part, scheme) in FOREIGN_PARTS {
            if self.stored.get(&format!("{layer}{part}")).is_some() {
                return Err(self.unsupported(format!("'{layer}{part}' shows that it uses {scheme}")));
            }
        }
        match self.codes.shape() {
            [rows @ .., bytes] if self.codes.element_type == U8 => Ok((rows, bytes * 2)),
            _ => Err(self.unsupported(format!("{} is quantized, but not to FP4 pairs in U8", self.codes.summary()))),
        }
    }

    fn nvfp4(&mut self, rows: &[u64], row_length: u64, global: &str, action: Action) -> Result<TensorInfo, ErrorKind> {
        let mut tensor = self.fp4(NVFP4, rows, row_length, "_scale")?;
        tensor.scale = Some(ScaleSource::new(&tensor, self.part(global)?, action)?);
        Ok(tensor)
    }

    fn fp4(
        &mut self,
        format: ElementType,
        rows: &[u64],
        row_length: u64,
        scales: &str,
    ) -> Result<TensorInfo, ErrorKind> {
        let (group, scale_types): (u64, &[_]) = if format == NVFP4 { (16, &[F8_E4M3]) } else { (32, &[U8, F8_E8M0]) };
        let scales = self.part(scales)?;
        if !scale_types.contains(&scales.element_type) {
            return Err(self.unsupported(format!("{} should be {} for {format}", scales.summary(), scale_types[0])));
        }
        let tensor = TensorInfo::new(self.name.to_owned(), [rows, &[row_length]].concat(), format, self.codes.data)?;
        if let Some(refusal) = tensor.refusal {
            return Err(*refusal);
        }
        let expected = [rows, &[row_length / group]].concat();
        if scales.shape != expected {
            let found = scales.summary();
            return Err(
                self.unsupported(format!("{found} should be {expected:?}; it is swizzled, padded or misshapen"))
            );
        }
        Ok(TensorInfo { group_scales: Some(scales.data), ..tensor })
    }

    fn find(&self, suffix: &str) -> Option<&'a TensorInfo> {
        self.stored.get(&format!("{}{suffix}", self.name))
    }

    fn part(&mut self, suffix: &str) -> Result<&'a TensorInfo, ErrorKind> {
        let missing = || self.unsupported(format!("its part '{}{suffix}' is not in the model", self.name));
        let part = self.find(suffix).ok_or_else(missing)?;
        self.used.push(part.name());
        Ok(part)
    }

    fn unsupported(&self, reason: String) -> ErrorKind {
        ErrorKind::UnsupportedLayout { tensor: self.name.to_owned(), reason }
    }
}
