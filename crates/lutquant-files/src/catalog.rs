use std::collections::BTreeMap;

use crate::error::malformed;
use crate::{ErrorKind, TensorInfo, Value, limits};

pub(crate) type Metadata = BTreeMap<String, Value>;

/// A model's tensors and metadata, whatever files they came from.
#[derive(Clone, Debug)]
pub(crate) struct Catalog {
    pub(crate) tensors: Vec<TensorInfo>,
    pub(crate) metadata: Metadata,
    /// Positions in `tensors`, sorted by name.
    by_name: Vec<usize>,
}

impl Catalog {
    pub(crate) fn new(tensors: Vec<TensorInfo>, metadata: Metadata) -> Result<Self, ErrorKind> {
        limits::TENSORS.check(tensors.len() as u64)?;
        let name = |position: usize| tensors[position].name();
        let mut by_name: Vec<usize> = (0..tensors.len()).collect();
        by_name.sort_unstable_by_key(|&position| name(position));
        if let Some(pair) = by_name.windows(2).find(|pair| name(pair[0]) == name(pair[1])) {
            return Err(malformed!("two tensors are named '{}'", name(pair[0])));
        }
        Ok(Self { tensors, metadata, by_name })
    }

    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        let found = self.by_name.binary_search_by_key(&name, |&position| self.tensors[position].name());
        found.ok().map(|rank| self.by_name[rank])
    }

    pub(crate) fn get(&self, name: &str) -> Option<&TensorInfo> {
        self.position(name).map(|position| &self.tensors[position])
    }

    /// The tensors whose names begin with `prefix`, sorted by name.
    pub(crate) fn starting_with<'a>(&'a self, prefix: &str) -> impl Iterator<Item = &'a TensorInfo> + use<'a> {
        let name = |&position: &usize| self.tensors[position].name();
        let later = &self.by_name[self.by_name.partition_point(|position| name(position) < prefix)..];
        let count = later.partition_point(|position| name(position).starts_with(prefix));
        later[..count].iter().map(|&position| &self.tensors[position])
    }

    /// The tensor of this name, unless it is absent or refused.
    pub(crate) fn usable(&self, name: &str) -> Result<&TensorInfo, ErrorKind> {
        let missing = || ErrorKind::NoSuchTensor { name: name.to_owned(), nearest: self.nearest(name) };
        let tensor = self.get(name).ok_or_else(missing)?;
        tensor.refusal().map_or(Ok(tensor), |refusal| Err(refusal.clone()))
    }

    fn nearest(&self, wanted: &str) -> Vec<String> {
        const SUGGESTIONS: usize = 3;
        // Edit distance costs the product of the two lengths, and no real name is longer than this.
        const COMPARED_CHARACTERS: usize = 128;

        let wanted: String = wanted.to_lowercase().chars().take(COMPARED_CHARACTERS).collect();
        let unlikeness = |name: &str| {
            let name = name.to_lowercase();
            let distance = strsim::levenshtein(&wanted, &name);
            // A part left out or added, such as `.weight`, counts as one slip, however long it is.
            let slips = if name.contains(&wanted) || wanted.starts_with(&name) { 1 } else { distance };
            (slips, distance)
        };
        let mut names: Vec<&str> = self.tensors.iter().map(TensorInfo::name).collect();
        names.sort_by_cached_key(|name| unlikeness(name));
        names.into_iter().take(SUGGESTIONS).map(str::to_owned).collect()
    }
}

pub(crate) fn add_metadata(metadata: &mut Metadata, key: String, value: Value) -> Result<(), ErrorKind> {
    limits::METADATA_ENTRIES.check(metadata.len() as u64 + 1)?;
    if metadata.contains_key(&key) {
        return Err(malformed!("the metadata key '{key}' appears twice"));
    }
    metadata.insert(key, value);
    Ok(())
}
