//! What the names of model files say.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::io_error;
use crate::ErrorKind;
use crate::sniff::not_a_model;

pub(super) const INDEX_ENDING: &str = ".safetensors.index.json";

/// `PREFIX-00001-of-00003.EXTENSION`.
pub(super) struct ShardName<'a> {
    pub(super) prefix: &'a str,
    pub(super) number: usize,
    pub(super) count: usize,
    extension: &'a str,
}

impl<'a> ShardName<'a> {
    pub(super) fn of(path: &'a Path) -> Option<Self> {
        let (stem, extension) = path.file_name()?.to_str()?.rsplit_once('.')?;
        let (stem, count) = stem.rsplit_once("-of-")?;
        let (prefix, number) = stem.rsplit_once('-')?;
        Some(Self { prefix, number: number.parse().ok()?, count: count.parse().ok()?, extension })
    }

    pub(super) fn with_number(&self, number: usize) -> String {
        let Self { prefix, count, extension, .. } = self;
        format!("{prefix}-{number:05}-of-{count:05}.{extension}")
    }
}

/// The file by which to open the one model in `folder`.
pub(super) fn model_in(folder: &Path) -> Result<PathBuf, ErrorKind> {
    let mut names = Vec::new();
    for entry in folder.read_dir().map_err(io_error)? {
        names.extend(entry.map_err(io_error)?.file_name().into_string());
    }
    // Hidden files, such as the `._NAME` that macOS leaves on other file systems, are not models.
    names.retain(|name| !name.starts_with('.'));
    names.sort();

    if let Some(name) = ["model.safetensors", "model.safetensors.index.json"]
        .into_iter()
        .find(|usual| names.iter().any(|name| name == usual))
    {
        return Ok(folder.join(name));
    }
    // One name for each model. The shards of a model, and its index, share a prefix.
    let mut models = BTreeMap::new();
    for name in &names {
        let shard = ShardName::of(Path::new(name));
        if let Some(prefix) = name.strip_suffix(INDEX_ENDING) {
            models.insert((prefix, ".safetensors"), name.as_str());
        }
        for ending in [".gguf", ".safetensors"].into_iter().filter(|ending| name.ends_with(ending)) {
            models.entry((shard.as_ref().map_or(name.as_str(), |shard| shard.prefix), ending)).or_insert(name);
        }
    }
    match models.values().collect::<Vec<_>>()[..] {
        [] => Err(not_a_model("the folder holds no .gguf or .safetensors file")),
        [name] if name.ends_with(".safetensors") && ShardName::of(Path::new(name)).is_some() => {
            Err(not_a_model(format!("the folder holds shards such as {name}, but no model{INDEX_ENDING}")))
        }
        [name] => Ok(folder.join(name)),
        [first, second, ..] => Err(not_a_model(format!(
            "the folder holds {} models, such as {first} and {second}; name one",
            models.len()
        ))),
    }
}
