//! Judges the tensors that lie beside a weight: a weight is refused unless each is applied or known to be harmless.

use crate::TensorInfo;
use crate::catalog::Catalog;

/// Tensors beside `LAYER.weight` that change its meaning whatever its type, by what follows `LAYER.`, and the scheme
/// that each betrays. bitsandbytes may store its codes as floats.
const BESIDE_ANY_TYPE: [(&str, &str); 3] = [
    ("pre_quant_scale", "AWQ's scaling of the input"),
    ("input_quantizer._pre_quant_scale", "AWQ's scaling of the input"),
    ("weight.absmax", "bitsandbytes' 4-bit packing"),
];

/// The same for those that count only beside quantized weights.
const BESIDE_QUANTIZED: [(&str, &str); 10] = [
    ("weight_zero_point", "zero points"),
    ("weight_g_idx", "reordered groups"),
    ("weight_scale_inv", "block-scaled FP8"),
    ("scale_weight", "ComfyUI's scaled FP8"),
    ("SCB", "bitsandbytes' 8-bit scaling"),
    ("scales", "MLX packing"),
    ("biases", "MLX packing"),
    ("qzeros", "GPTQ's or AWQ's zero points"),
    ("g_idx", "reordered groups"),
    ("bitmask", "sparse packing"),
];

/// What a companion's name may begin with if it describes activations or the attention cache, not the weights.
const ACTIVATIONS: [&str; 9] = ["input", "output", "act", "activation", "q", "k", "v", "kv", "prob"];
/// How such a name goes on.
const STATISTICS: [&str; 7] = ["scale", "scale_2", "scale_ub", "global_scale", "zero_point", "amax", "quantizer._amax"];
/// Records of how the weights were quantized, which decoding does not need, and ComfyUI's old name for `input_scale`.
const RECORDS: [&str; 4] = ["weight_shape", "weight_amax", "weight_quantizer._amax", "scale_input"];
const QUANTIZATION_WORDS: [&str; 14] = [
    "scale", "zero", "offset", "shift", "biases", "min", "max", "quant", "idx", "perm", "codebook", "smooth", "rotat",
    "hadamard",
];

/// Why the weight `name` cannot be used even if it is stored as floats.
pub(crate) fn beside_any_type(catalog: &Catalog, name: &str) -> Option<String> {
    match name.strip_suffix("weight") {
        Some(layer) => foreign(catalog, layer, &BESIDE_ANY_TYPE),
        // Fused experts have no layer of their own.
        None => foreign(catalog, &format!("{name}_"), &BESIDE_ANY_TYPE),
    }
}

/// Why the quantized weight `name` cannot be used, if a tensor beside it betrays a scheme that is not read.
pub(crate) fn known_scheme(catalog: &Catalog, name: &str) -> Option<String> {
    beside_any_type(catalog, name).or_else(|| foreign(catalog, name.strip_suffix("weight")?, &BESIDE_QUANTIZED))
}

fn foreign(catalog: &Catalog, stem: &str, parts: &[(&str, &str)]) -> Option<String> {
    parts.iter().find_map(|(part, scheme)| {
        let companion = catalog.get(&format!("{stem}{part}"))?.name();
        Some(format!("'{companion}' shows that it uses {scheme}"))
    })
}

/// Why the quantized weight `name`, which looks like `layout`, cannot be used, if an unknown tensor lies beside it.
///
/// `is_understood` accepts the weight's own parts, and those of other weights.
pub(crate) fn unknown(
    catalog: &Catalog,
    name: &str,
    layout: &str,
    is_understood: impl Fn(&TensorInfo) -> bool,
) -> Option<String> {
    let suspect = |prefix: &str, could_matter: fn(&str) -> bool| {
        catalog.starting_with(prefix).find(|tensor| {
            let part = &tensor.name[prefix.len()..];
            tensor.name != name && could_matter(part) && !is_harmless(part) && !is_understood(tensor)
        })
    };
    let companion = match name.strip_suffix("weight").filter(|layer| layer.ends_with('.')) {
        Some(layer) => suspect(layer, |_| true),
        // Without a layer of its own, the weight may have unrelated neighbours, such as `w_2` beside `w`.
        None => ["_", "."].iter().find_map(|joint| suspect(&format!("{name}{joint}"), speaks_of_quantization)),
    }?;
    Some(format!("it looks like {layout}, but {} is not understood and could change its meaning", companion.summary()))
}

fn speaks_of_quantization(part: &str) -> bool {
    let part = part.to_lowercase();
    QUANTIZATION_WORDS.iter().any(|word| part.contains(word))
}

fn is_harmless(part: &str) -> bool {
    // Writers that say `X.weight.scale` put the scale of the input there too.
    let statistic = part.strip_prefix("weight.").unwrap_or(part);
    let is_statistic =
        statistic.split_once('_').is_some_and(|(of, what)| ACTIVATIONS.contains(&of) && STATISTICS.contains(&what));
    let is_bias = part == "bias" || (part.ends_with("_bias") && !part.starts_with("weight"));
    is_statistic || is_bias || RECORDS.contains(&part) || is_of_inner_layer(part)
}

/// Whether `part` belongs to a layer within this one, such as a norm. Quantizers and rotations are stored that way too.
fn is_of_inner_layer(part: &str) -> bool {
    part.split_once('.').is_some_and(|(inner, _)| {
        !inner.starts_with("weight") && !["_quantizer", "_input", "_output"].iter().any(|kind| inner.ends_with(kind))
    })
}

/// Why a scale is refused: its name makes it part of `weight`, which the model lacks.
pub(crate) fn orphan(weight: &str) -> String {
    format!("it is a scale of '{weight}', which is not in the model")
}
