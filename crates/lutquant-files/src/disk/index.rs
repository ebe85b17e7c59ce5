use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path};

use super::{map_shard, model};
use crate::catalog::{Catalog, Metadata};
use crate::error::malformed;
use crate::safetensors::{self, Marks, json};
use crate::sniff::{FileKind, UTF8_BOM, not_a_model, sniff};
use crate::{Error, ErrorKind, Model, TensorInfo, limits};

/// A `model.safetensors.index.json`.
pub(super) struct Index {
    /// The file of each tensor, relative to the index.
    file_of: BTreeMap<String, String>,
}

impl Index {
    pub(super) fn parse(file: &[u8]) -> Result<Self, ErrorKind> {
        limits::JSON_BYTES.check(file.len() as u64)?;
        let mut weight_map = None;
        json::for_each_member(file.strip_prefix(UTF8_BOM).unwrap_or(file), "the index", |key, value| {
            if key == "weight_map" {
                weight_map = Some(value);
            }
            Ok(())
        })?;
        let weight_map = weight_map.ok_or_else(|| not_a_model("it is JSON, but not an index: it has no weight_map"))?;

        let mut file_of = BTreeMap::new();
        json::for_each_member(weight_map.get().as_bytes(), "weight_map", |tensor, value| {
            limits::TENSORS.check(file_of.len() as u64 + 1)?;
            let file = json::string(value).ok_or_else(|| malformed!("weight_map gives '{tensor}' no file name"))?;
            limits::NAME_BYTES.check(file.len() as u64)?;
            let file = within_folder(&file).ok_or_else(|| {
                malformed!("weight_map puts '{tensor}' in '{file}', which is not a file in its folder")
            })?;
            if file_of.get(&tensor).is_some_and(|earlier| *earlier != file) {
                return Err(malformed!("weight_map puts '{tensor}' in two files"));
            }
            file_of.insert(tensor, file);
            Ok(())
        })?;
        if file_of.is_empty() {
            return Err(malformed!("weight_map is empty"));
        }
        Ok(Self { file_of })
    }

    /// Whether this lists `neighbour`, which is in the same folder.
    pub(super) fn lists(&self, neighbour: &Path) -> bool {
        self.file_of.values().any(|file| Some(file.as_ref()) == neighbour.file_name())
    }

    /// Opens every shard. `path` is that of the index.
    pub(super) fn open(&self, path: &Path) -> Result<Model, Error> {
        let names: Vec<&String> = self.file_of.values().collect::<BTreeSet<_>>().into_iter().collect();
        limits::SHARDS.check(names.len() as u64)?;

        let (mut files, mut tensors, mut metadata) = (Vec::new(), Vec::new(), Metadata::new());
        let (mut paths, mut marks) = (vec![path.to_owned()], Marks::default());
        for &name in &names {
            let shard_path = path.with_file_name(name);
            let file = map_shard(&shard_path, names.len())?;
            let (mut stored, entries) =
                header(&file, files.len()).map_err(|kind| Error::from(kind).at(&*shard_path))?;
            // Where several shards hold a tensor, the index says which one counts.
            stored.retain(|tensor| self.file_of.get(tensor.name()).is_none_or(|file| file == name));
            marks.add(&file, &stored, &entries);
            tensors.extend(stored);
            limits::TENSORS.check(tensors.len() as u64)?;
            for (key, value) in entries {
                metadata.entry(key).or_insert(value);
            }
            files.push(file);
            paths.push(shard_path);
        }
        let stored = Catalog::new(tensors, metadata)?;
        if let Some((tensor, file)) = self.file_of.iter().find(|(tensor, _)| stored.get(tensor).is_none()) {
            return Err(malformed!("weight_map puts '{tensor}' in '{file}', which does not hold it").into());
        }
        Ok(model(safetensors::assemble(stored, &marks)?, files, paths))
    }
}

fn header(file: &[u8], index: usize) -> Result<(Vec<TensorInfo>, Metadata), ErrorKind> {
    match sniff(file)? {
        FileKind::Safetensors => safetensors::header(file, index),
        FileKind::Gguf | FileKind::Json => Err(malformed!("this shard is not a safetensors file")),
    }
}

/// The plain spelling of a relative path, unless it leads out of the folder: an index must not open just any file.
fn within_folder(file: &str) -> Option<String> {
    let steps = Path::new(file).components().filter(|step| *step != Component::CurDir);
    let names = steps.map(|step| if let Component::Normal(name) = step { name.to_str() } else { None });
    Some(names.collect::<Option<Vec<_>>>()?.join("/")).filter(|path| !path.is_empty())
}
