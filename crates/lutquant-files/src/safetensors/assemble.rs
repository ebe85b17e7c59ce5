//! Works out what each tensor of a whole safetensors model means: joins it with its parts, or refuses it.

use std::collections::HashSet;

use super::comfy::Marks;
use super::recognise::Weight;
use crate::catalog::Catalog;
use crate::{ErrorKind, TensorInfo, companions};

/// Replaces the parts of each FP4 weight with one tensor, and marks the weights of other schemes as refused.
pub(crate) fn assemble(stored: Catalog, marks: &Marks) -> Result<Catalog, ErrorKind> {
    let weights = weights(&stored, marks);
    let claimed: HashSet<&str> = weights.iter().flatten().flat_map(|weight| weight.parts(&stored)).collect();

    let (mut tensors, mut absorbed) = (Vec::with_capacity(weights.len()), HashSet::new());
    for (tensor, weight) in stored.tensors.iter().zip(&weights) {
        let Some(weight) = weight else {
            tensors.push(plain(tensor, &stored, marks));
            continue;
        };
        tensors.push(match resolve(weight, &stored, &claimed) {
            Ok(joined) => {
                absorbed.extend(weight.parts(&stored));
                joined
            }
            Err(refusal) => {
                TensorInfo { name: weight.name.to_owned(), refusal: Some(refusal.into()), ..tensor.clone() }
            }
        });
    }
    tensors.retain(|tensor| !absorbed.contains(tensor.name()));
    Catalog::new(tensors, stored.metadata)
}

/// For each stored tensor, the weight whose codes it holds. No two get the same name.
fn weights<'a>(stored: &'a Catalog, marks: &Marks) -> Vec<Option<Weight<'a>>> {
    let mut new_names = HashSet::new();
    let weight = |tensor: &'a TensorInfo| {
        let weight = Weight::recognise(tensor, stored, marks)?;
        let name = weight.name;
        if name == tensor.name || (stored.get(name).is_none() && new_names.insert(name)) {
            return Some(weight);
        }
        let reason = format!("it is part of '{name}', but another tensor has that name");
        Some(Weight { name: tensor.name(), layout: Err(reason), ..weight })
    };
    stored.tensors.iter().map(weight).collect()
}

/// A tensor that holds no codes, unless what lies beside it says otherwise.
fn plain(tensor: &TensorInfo, stored: &Catalog, marks: &Marks) -> TensorInfo {
    let (name, mut plain) = (tensor.name(), tensor.clone());
    if let Some(reason) = companions::beside_any_type(stored, name) {
        plain.refuse_layout(reason);
    }
    // A mark alone may be left over from before the weight was dequantized.
    if marks.cover(name)
        && let Some(scale) = stored.get(&format!("{name}_scale"))
    {
        let (element_type, scale) = (tensor.element_type, scale.name());
        plain.refuse_layout(format!("it is {element_type}, but ComfyUI marks it as quantized, and it has '{scale}'"));
    }
    plain
}

/// `claimed` holds the parts of all weights.
fn resolve(weight: &Weight, stored: &Catalog, claimed: &HashSet<&str>) -> Result<TensorInfo, ErrorKind> {
    let Weight { codes, name, .. } = *weight;
    let unsupported = |reason| ErrorKind::UnsupportedLayout { tensor: name.to_owned(), reason };
    if let Some(refusal) = codes.refusal().filter(|_| name == codes.name) {
        return Err(refusal.clone());
    }
    let (tensor, layout) = match weight.layout.clone().map_err(unsupported)? {
        Some(layout) => (layout.join(stored, name, &weight.stem, codes)?, layout.name.to_owned()),
        None => (codes.clone(), weight.scheme_by_type()),
    };
    let parts = weight.parts(stored);
    let is_understood = |other: &TensorInfo| {
        // A layer has one weight, but `w_2_scales` beside `w` may be another's.
        let is_of_neighbour = !name.ends_with(".weight") && claimed.contains(other.name());
        other.name == codes.name || parts.contains(&other.name()) || is_of_neighbour
    };
    companions::unknown(stored, name, &layout, is_understood).map_or(Ok(tensor), |reason| Err(unsupported(reason)))
}
