//! ComfyUI's marks, which alone tell its NVFP4 from ModelOpt's.
//!
//! A layer's mark is JSON such as `{"format": "nvfp4"}`. It is the bytes of the tensor `LAYER.comfy_quant`, or a member
//! of `layers` in the metadata entry `_quantization_metadata`.

use std::collections::HashMap;

use serde_json::value::RawValue;

use super::json;
use crate::catalog::Metadata;
use crate::error::malformed;
use crate::{ElementType, ErrorKind, TensorInfo, Value, limits};

pub(super) const MARK: &str = "comfy_quant";
const LIST: &str = "_quantization_metadata";
/// A checkpoint of several models puts this before the names that the list has.
const CHECKPOINT_PREFIX: &str = "model.diffusion_model.";

/// The marks of all files of a model.
#[derive(Default)]
pub(crate) struct Marks {
    by_layer: HashMap<String, Vec<Mark>>,
    has_list: bool,
    /// Why a list cannot be read.
    list_fault: Option<String>,
}

#[derive(PartialEq)]
struct Mark {
    /// The tensor or metadata entry that holds it.
    source: String,
    /// Its JSON, or why it has none.
    text: Result<String, String>,
}

pub(super) enum Verdict {
    Unmarked,
    Nvfp4,
    /// Why the file may be ComfyUI's, though it says nothing clear about this weight.
    InDoubt(String),
    Refused(String),
}

impl Marks {
    /// Adds the marks of one file. Each shard may have a list of its own.
    pub(crate) fn add(&mut self, file: &[u8], tensors: &[TensorInfo], metadata: &Metadata) {
        for tensor in tensors {
            let Some(layer) = tensor.name.strip_suffix(MARK) else { continue };
            let text = match tensor.element_type {
                ElementType::U8 => text(tensor.data.of(file)),
                other => Err(format!("it is {other}, not U8")),
            };
            self.insert(layer.strip_suffix('.').unwrap_or(layer), tensor.name(), text);
        }
        if let Some(list) = metadata.get(LIST).and_then(Value::as_str) {
            self.has_list = true;
            if let Err(fault) = self.add_list(list) {
                self.list_fault.get_or_insert(cause(fault));
            }
        }
    }

    fn add_list(&mut self, list: &str) -> Result<(), ErrorKind> {
        json::for_each_member(list.as_bytes(), "it", |key, value| match key.as_str() {
            "format_version" if [r#""1.0""#, "1.0"].contains(&value.get()) => Ok(()),
            "layers" => json::for_each_member(value.get().as_bytes(), "its 'layers'", |layer, mark| {
                limits::TENSORS.check(self.by_layer.len() as u64 + 1)?;
                self.insert(&layer, LIST, text(mark.get().as_bytes()));
                Ok(())
            }),
            _ => Err(unknown_member(&key, value)),
        })
    }

    fn insert(&mut self, layer: &str, source: &str, text: Result<String, String>) {
        let (marks, mark) =
            (self.by_layer.entry(layer.to_owned()).or_default(), Mark { source: source.to_owned(), text });
        // Shards tend to repeat the whole list.
        if marks.last() != Some(&mark) {
            marks.push(mark);
        }
    }

    /// Whether any mark is meant for the weight `name`.
    pub(super) fn cover(&self, name: &str) -> bool {
        !self.of(name).is_empty()
    }

    fn of(&self, name: &str) -> Vec<&Mark> {
        let own = self.by_layer.get(layer(name)).into_iter().flatten();
        let unprefixed = layer(name).strip_prefix(CHECKPOINT_PREFIX).and_then(|layer| self.by_layer.get(layer));
        own.chain(unprefixed.into_iter().flatten().filter(|mark| mark.source == LIST)).collect()
    }

    /// What the marks say about the weight `name`. If it has several, all must say NVFP4.
    pub(super) fn verdict(&self, name: &str, codes: &TensorInfo) -> Verdict {
        let (layer, marks) = (layer(name), self.of(name));
        for Mark { source, text } in &marks {
            match text.clone().and_then(|text| other_format(&text, codes).map_err(cause)) {
                Ok(None) => {}
                Ok(Some(other)) => {
                    return Verdict::Refused(format!("'{source}' marks it as ComfyUI's '{other}', which is not read"));
                }
                Err(fault) => {
                    return Verdict::Refused(format!("ComfyUI's mark for it in '{source}' is not understood: {fault}"));
                }
            }
        }
        match &self.list_fault {
            Some(fault) => Verdict::InDoubt(format!("ComfyUI's '{LIST}' is not understood: {fault}")),
            None if !marks.is_empty() => Verdict::Nvfp4,
            None if self.has_list => Verdict::InDoubt(format!("ComfyUI's '{LIST}' does not list '{layer}'")),
            None => Verdict::Unmarked,
        }
    }
}

fn layer(weight: &str) -> &str {
    weight.strip_suffix("weight").map_or(weight, |layer| layer.strip_suffix('.').unwrap_or(layer))
}

fn text(mark: &[u8]) -> Result<String, String> {
    limits::MARK_BYTES.check(mark.len() as u64).map_err(cause)?;
    String::from_utf8(mark.to_vec()).map_err(|_| "it is not UTF-8".to_owned())
}

/// The format that a mark names, unless that is NVFP4 with nothing that changes the meaning of `codes`.
fn other_format(mark: &str, codes: &TensorInfo) -> Result<Option<String>, ErrorKind> {
    let (mut formats, mut unknown) = (Vec::new(), None);
    if let Ok(format) = serde_json::from_str::<String>(mark) {
        formats.push(format);
    } else {
        json::for_each_member(mark.as_bytes(), "it", |key, value| {
            let is_understood = match key.as_str() {
                "format" => json::string(value).map(|format| formats.push(format)).is_some(),
                // These concern the precision of the product, not the weights.
                "full_precision_matrix_mult" | "orig_dtype" => true,
                "group_size" => value.get() == "16",
                // Another shape means that the weight was padded.
                "orig_shape" => serde_json::from_str::<[u64; 2]>(value.get())
                    .is_ok_and(|[rows, length]| length % 2 == 0 && codes.shape == [rows, length / 2]),
                _ => false,
            };
            if !is_understood {
                unknown.get_or_insert_with(|| unknown_member(&key, value));
            }
            Ok(())
        })?;
    }
    match (formats.iter().find(|format| *format != "nvfp4"), unknown) {
        (Some(other), _) => Ok(Some(other.clone())),
        (None, Some(unknown)) => Err(unknown),
        (None, None) if formats.is_empty() => Err(malformed!("it names no format")),
        (None, None) => Ok(None),
    }
}

fn unknown_member(key: &str, value: &RawValue) -> ErrorKind {
    const SHOWN_CHARACTERS: usize = 60;

    let cut = if value.get().chars().nth(SHOWN_CHARACTERS).is_some() { "…" } else { "" };
    malformed!("it has '{key}' = {:.SHOWN_CHARACTERS$}{cut}", value.get())
}

/// A fault in a mark concerns its weight, so it loses the words that blame the whole model.
fn cause(fault: ErrorKind) -> String {
    match fault {
        ErrorKind::Malformed { reason } => reason,
        other => other.to_string(),
    }
}
