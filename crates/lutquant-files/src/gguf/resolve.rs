//! Works out what each tensor of a whole GGUF model means: attaches its scale, or refuses it.

use super::block_size::Misfit;
use crate::catalog::Catalog;
use crate::scale::{Action, ScaleSource};
use crate::{ErrorKind, TensorInfo, Value, companions};

/// The `general.quantization_version` whose blocks are read. ggml raises it when it changes a block's layout.
const QUANTIZATION_VERSION: u64 = 2;

pub(super) fn resolve(mut catalog: Catalog, misfits: &[Misfit]) -> Catalog {
    for position in 0..catalog.tensors.len() {
        let tensor = &catalog.tensors[position];
        let outcome = match objection(&catalog, tensor, misfits) {
            Some(reason) => Err(ErrorKind::UnsupportedLayout { tensor: tensor.name.clone(), reason }),
            None => scale_source(&catalog, tensor),
        };
        match outcome {
            Ok(source) => catalog.tensors[position].scale = source,
            Err(refusal) => catalog.tensors[position].refuse(refusal),
        }
    }
    catalog
}

fn objection(catalog: &Catalog, tensor: &TensorInfo, misfits: &[Misfit]) -> Option<String> {
    let (name, element_type) = (tensor.name(), tensor.element_type);
    let scaled = name.strip_suffix(".scale").filter(|weight| weight.ends_with(".weight"));
    if let Some(weight) = scaled.filter(|weight| catalog.get(weight).is_none()) {
        return Some(companions::orphan(weight));
    }
    let has_blocks = element_type.block().is_some_and(|(weights, _)| weights > 1);
    let is_quantized = has_blocks || (name.ends_with(".weight") && !element_type.is_plain_float());
    if !is_quantized {
        return companions::beside_any_type(catalog, name);
    }
    if let Some(misfit) = misfits.iter().find(|misfit| misfit.element_type == element_type) {
        return Some(misfit.reason.clone());
    }
    let version = catalog.metadata.get("general.quantization_version").and_then(Value::as_u64);
    if let Some(version) = version.filter(|&version| has_blocks && version > QUANTIZATION_VERSION) {
        return Some(format!(
            "it is {element_type} of general.quantization_version {version}, and {QUANTIZATION_VERSION} is the last known"
        ));
    }
    let scales = scale_names(name);
    let is_understood = |other: &TensorInfo| scales.iter().flatten().any(|scale| *scale == other.name);
    companions::known_scheme(catalog, name)
        .or_else(|| companions::unknown(catalog, name, &format!("ggml's {element_type}"), is_understood))
}

fn scale_names(weights: &str) -> Option<[String; 2]> {
    weights.strip_suffix(".weight").map(|layer| [format!("{layer}.scale"), format!("{weights}.scale")])
}

/// The `X.scale` or `X.weight.scale` beside `X.weight`.
fn scale_source(catalog: &Catalog, weights: &TensorInfo) -> Result<Option<Box<ScaleSource>>, ErrorKind> {
    let Some(names) = scale_names(&weights.name) else { return Ok(None) };
    let source = |name| catalog.get(name).map(|scale| ScaleSource::new(weights, scale, Action::Multiplies));
    // Beside unquantized weights, an `X.scale` of another shape is a parameter of the model in its own right.
    let of_layer = source(&names[0]).filter(|source| source.is_ok() || !weights.element_type.is_plain_float());
    match (of_layer, source(&names[1])) {
        (Some(_), Some(_)) => {
            let [first, second] = &names;
            let reason = format!("it has both '{first}' and '{second}', and nothing says whether one or both apply");
            Err(ErrorKind::BadScale { tensor: weights.name.clone(), reason })
        }
        (one, other) => one.or(other).transpose(),
    }
}
