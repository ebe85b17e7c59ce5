//! The FP4 layouts that are read, and how the parts of a weight must agree in each.

use super::gather::{Arrangement, GroupScales, TILE_ROWS};
use crate::ElementType::{self, F8_E4M3, F8_E8M0, I8, MXFP4, NVFP4, U8};
use crate::catalog::Catalog;
use crate::scale::{Action, ScaleSource};
use crate::{ErrorKind, TensorInfo};

/// How one maker spreads an FP4 weight over several tensors. Parts are named by what follows their common stem.
#[derive(PartialEq)]
pub(super) struct Layout {
    pub(super) name: &'static str,
    format: ElementType,
    code_type: ElementType,
    /// Whether the codes have a last axis for the 16 bytes of a block.
    has_block_axis: bool,
    arrangement: Arrangement,
    group_scales: &'static str,
    tensor_scale: Option<(&'static str, Action)>,
}

pub(super) const QUARK: Layout = Layout {
    name: "Quark's or ModelOpt's MXFP4",
    format: MXFP4,
    code_type: U8,
    has_block_axis: false,
    arrangement: Arrangement::RowMajor,
    group_scales: "weight_scale",
    tensor_scale: None,
};
pub(super) const DEEPSEEK: Layout = Layout { name: "DeepSeek's FP4", code_type: I8, group_scales: "scale", ..QUARK };
pub(super) const GPT_OSS: Layout =
    Layout { name: "gpt-oss's MXFP4", has_block_axis: true, group_scales: "scales", ..QUARK };
pub(super) const PACKED_MXFP4: Layout = Layout { name: "compressed-tensors' MXFP4", ..QUARK };
pub(super) const MODELOPT: Layout = Layout {
    name: "ModelOpt's NVFP4",
    format: NVFP4,
    tensor_scale: Some(("weight_scale_2", Action::Multiplies)),
    ..QUARK
};
pub(super) const PACKED_NVFP4: Layout = Layout {
    name: "compressed-tensors' NVFP4",
    tensor_scale: Some(("weight_global_scale", Action::Divides)),
    ..MODELOPT
};
pub(super) const FUSED_EXPERTS: Layout =
    Layout { name: "ModelOpt's fused NVFP4 experts", arrangement: Arrangement::Transposed, ..MODELOPT };
pub(super) const COMFY: Layout = Layout { name: "ComfyUI's NVFP4", arrangement: Arrangement::Tiled, ..MODELOPT };

impl Layout {
    /// The parts beside the codes.
    pub(super) fn parts(&self) -> impl Iterator<Item = &'static str> {
        let mark = (*self == COMFY).then_some(super::comfy::MARK);
        [Some(self.group_scales), self.tensor_scale.map(|(part, _)| part), mark].into_iter().flatten()
    }

    /// Joins `codes` and the parts whose names begin with `stem` into the tensor `name`.
    pub(super) fn join(
        &self,
        stored: &Catalog,
        name: &str,
        stem: &str,
        codes: &TensorInfo,
    ) -> Result<TensorInfo, ErrorKind> {
        let unsupported = |reason| ErrorKind::UnsupportedLayout { tensor: name.to_owned(), reason };
        let part = |part| {
            let part = format!("{stem}{part}");
            stored.get(&part).ok_or_else(|| unsupported(format!("its part '{part}' is not in the model")))
        };
        let join = || {
            let shape = self.weight_shape(codes).map_err(unsupported)?;
            let scales = part(self.group_scales)?;
            let mut tensor = TensorInfo::new(name.to_owned(), shape, self.format, codes.data)?;
            if let Some(refusal) = tensor.refusal {
                return Err(*refusal);
            }
            tensor.group_scales = Some(self.group_scales(&tensor, scales).map_err(unsupported)?);
            if let Some((scale, action)) = self.tensor_scale {
                tensor.scale = Some(ScaleSource::new(&tensor, part(scale)?, action)?);
            }
            Ok(tensor)
        };
        join().map_err(|mut refusal| {
            if let ErrorKind::UnsupportedLayout { reason, .. } | ErrorKind::BadScale { reason, .. } = &mut refusal {
                *reason = format!("it looks like {}, but {reason}", self.name);
            }
            refusal
        })
    }

    fn weight_shape(&self, codes: &TensorInfo) -> Result<Vec<u64>, String> {
        let should = |what: &str| Err(format!("{} should {what}", codes.summary()));
        if codes.element_type != self.code_type {
            return should(&format!("be {}", self.code_type));
        }
        match (self.arrangement, self.has_block_axis, codes.shape()) {
            (_, true, [rows @ .., blocks, 16]) => Ok([rows, &[blocks * 32]].concat()),
            (_, true, _) => should("end in an axis of 16 bytes"),
            (Arrangement::RowMajor, _, [rows @ .., bytes]) => Ok([rows, &[bytes * 2]].concat()),
            (Arrangement::RowMajor, ..) => should("have an axis"),
            (Arrangement::Tiled, _, &[rows, bytes]) => Ok(vec![rows, bytes * 2]),
            (Arrangement::Tiled, ..) => should("have two axes"),
            (Arrangement::Transposed, _, &[experts, bytes, rows]) => Ok(vec![experts, rows, bytes * 2]),
            (Arrangement::Transposed, ..) => should("have three axes"),
        }
    }

    fn group_scales(&self, weight: &TensorInfo, scales: &TensorInfo) -> Result<GroupScales, String> {
        let (group, types): (u64, &[_]) = if self.format == NVFP4 { (16, &[F8_E4M3]) } else { (32, &[U8, F8_E8M0]) };
        if !types.contains(&scales.element_type) {
            return Err(format!("{} should be {} for {}", scales.summary(), types[0], self.format));
        }
        let mut expected = [&weight.shape[..weight.shape.len() - 1], &[weight.row_length() / group]].concat();
        let mut fault = "it is swizzled, padded or misshapen";
        match self.arrangement {
            Arrangement::RowMajor => {}
            Arrangement::Transposed => expected.swap(1, 2),
            // A tile is as wide as a block, so only the rows can need padding.
            Arrangement::Tiled => {
                expected[0] = expected[0].next_multiple_of(TILE_ROWS as u64);
                fault = "it is not in whole tiles";
            }
        }
        if scales.shape != expected {
            return Err(format!("{} should be {expected:?}; {fault}", scales.summary()));
        }
        Ok(GroupScales { span: scales.data, count: weight.weight_count() / group, arrangement: self.arrangement })
    }
}
