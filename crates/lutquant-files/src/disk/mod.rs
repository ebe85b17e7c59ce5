//! Finds and maps the files of a model.

mod index;
mod names;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use memmap2::Mmap;

use self::index::Index;
use self::names::ShardName;
use crate::catalog::Catalog;
use crate::error::malformed;
use crate::gguf::Shard;
use crate::sniff::{FileKind, not_a_model, sniff};
use crate::{Error, ErrorKind, GgufHeader, Model};

pub(crate) fn open(path: &Path) -> Result<Model, Error> {
    let file = if path.is_dir() { names::model_in(path)? } else { path.to_owned() };
    let mut model = open_file(&file).map_err(|error| error.at(&*file))?;
    model.path = Some(path.to_owned());
    Ok(model)
}

fn open_file(path: &Path) -> Result<Model, Error> {
    let file = map(path)?;
    match sniff(&file)? {
        FileKind::Gguf => open_gguf(path, file),
        FileKind::Json => Index::parse(&file)?.open(path),
        FileKind::Safetensors => match index_listing(path)? {
            Some((index_path, index)) => index.open(&index_path).map_err(|error| error.at(&*index_path)),
            None => Ok(Model { paths: vec![path.to_owned()], ..Model::from_bytes(file)? }),
        },
    }
}

fn open_gguf(path: &Path, file: Mmap) -> Result<Model, Error> {
    let header = GgufHeader::of_whole_file(&file)?;
    let mut paths = vec![path.to_owned()];
    let Some(Shard { index, count }) = header.shard else { return Ok(model(header.catalog, vec![file], paths)) };
    let Some(name) = ShardName::of(path).filter(|name| (name.number, name.count) == (index + 1, count)) else {
        let number = index + 1;
        let ending = format!("-{number:05}-of-{count:05}.gguf");
        return Err(malformed!("this is shard {number} of {count}, so its name must end in {ending}").into());
    };

    let (mut headers, mut files) = (vec![header], vec![file]);
    for other in (0..count).filter(|&other| other != index) {
        let other_path = path.with_file_name(name.with_number(other + 1));
        let file = map_shard(&other_path, count)?;
        let header = GgufHeader::of_whole_file(&file).map_err(|kind| Error::from(kind).at(&*other_path))?;
        if header.shard != Some(Shard { index: other, count }) {
            let kind = malformed!("it is named as shard {} of {count}, but its header disagrees", other + 1);
            return Err(Error::from(kind).at(&*other_path));
        }
        headers.push(header);
        files.push(file);
        paths.push(other_path);
    }
    Ok(model(GgufHeader::join(headers)?.catalog, files, paths))
}

/// The index beside the safetensors file `path`, if there is one and it lists that file.
fn index_listing(path: &Path) -> Result<Option<(PathBuf, Index)>, Error> {
    let shard_name = ShardName::of(path);
    let prefixes = shard_name.iter().map(|name| name.prefix).chain(["model"]);
    for index_path in prefixes.map(|prefix| path.with_file_name(format!("{prefix}{}", names::INDEX_ENDING))) {
        if !index_path.exists() {
            continue;
        }
        match map(&index_path).and_then(|file| sniff(&file).and_then(|_| Index::parse(&file))) {
            Ok(index) if index.lists(path) => return Ok(Some((index_path, index))),
            // A broken index is no concern of a file that is not named like a shard.
            Err(kind) if shard_name.is_some() => return Err(Error::from(kind).at(&*index_path)),
            _ => {}
        }
    }
    Ok(None)
}

fn model(catalog: Catalog, files: Vec<Mmap>, paths: Vec<PathBuf>) -> Model {
    Model { catalog, files: files.into_iter().map(|file| Box::new(file) as _).collect(), path: None, paths }
}

fn map_shard(path: &Path, count: usize) -> Result<Mmap, Error> {
    map(path).map_err(|kind| match kind {
        ErrorKind::Io { kind: io::ErrorKind::NotFound, .. } => {
            ErrorKind::MissingShard { shard: path.display().to_string(), count }.into()
        }
        other => Error::from(other).at(path),
    })
}

fn map(path: &Path) -> Result<Mmap, ErrorKind> {
    // Opening a pipe would wait for a writer.
    if !fs::metadata(path).map_err(io_error)?.is_file() {
        return Err(not_a_model("it is not a regular file"));
    }
    let file = File::open(path).map_err(io_error)?;
    // SAFETY: the map is read-only, and `Model::open` tells callers that the file must not change while it is open.
    unsafe { Mmap::map(&file) }.map_err(io_error)
}

fn io_error(error: io::Error) -> ErrorKind {
    ErrorKind::Io { kind: error.kind(), message: error.to_string() }
}
