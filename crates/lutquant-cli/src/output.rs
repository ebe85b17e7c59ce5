//! Output files, which appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

/// A file that takes its place in [`Output::finish`]. Until then, whatever has that name is left alone.
pub struct Output {
    path: PathBuf,
    sink: Sink,
}

enum Sink {
    Temporary {
        file: NamedTempFile,
        target: PathBuf,
    },
    /// A pipe or a device, which must not be replaced.
    Stream(File),
}

impl Output {
    pub fn create(path: &Path) -> Result<Self> {
        Ok(Self { path: path.to_owned(), sink: Sink::open(path).with_context(|| cannot_write(path))? })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let file = match &mut self.sink {
            Sink::Temporary { file, .. } => file.as_file_mut(),
            Sink::Stream(file) => file,
        };
        file.write_all(bytes).with_context(|| cannot_write(&self.path))
    }

    pub fn finish(self) -> Result<()> {
        let Sink::Temporary { file, target } = self.sink else { return Ok(()) };
        let persisted = file.as_file().sync_all().and_then(|()| file.persist(target).map_err(|failed| failed.error));
        persisted.map(drop).with_context(|| cannot_write(&self.path))
    }
}

impl Sink {
    fn open(path: &Path) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return File::options().write(true).open(path).map(Self::Stream);
        }
        // A link keeps pointing at the file, which is replaced in its own folder.
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = target.parent().unwrap_or(&target);
        // Unlike tempfile's own files, this one gets the permissions of any new file.
        let file = tempfile::Builder::new().prefix(".lutquant-").make_in(folder, |path| File::create_new(path))?;
        if let Some(existing) = existing {
            file.as_file().set_permissions(existing.permissions())?;
        }
        Ok(Self::Temporary { file, target })
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
