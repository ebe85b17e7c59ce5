//! Output files, which appear whole or not at all, and never in place of an input.

use std::fs::{self, File, Metadata};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use atomic_write_file::AtomicWriteFile;
use same_file::Handle;

/// The file of [`Sink::Replacing`], where a signal or a lack of memory can discard it. A command has one output.
static UNFINISHED: Mutex<Option<AtomicWriteFile>> = Mutex::new(None);

/// A file that takes its place in [`Output::finish`]. Until then, whatever has that name is left alone.
pub struct Output {
    path: PathBuf,
    sink: Sink,
}

enum Sink {
    /// A new file, which is renamed once it is whole.
    Replacing,
    /// A file that has other names, or whose folder is read-only, is kept. The spool is copied into it at the end.
    Rewriting { spool: File, file: File },
    /// A pipe, a device, or a file that the shell has opened.
    Stream(File),
}

impl Output {
    /// `inputs` are all the files that the command reads.
    pub fn create(path: &Path, inputs: &[PathBuf]) -> Result<Self> {
        Ok(Self { path: path.to_owned(), sink: Sink::open(path, inputs).with_context(|| cannot_write(path))? })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let written = match &mut self.sink {
            Sink::Replacing => unfinished().as_mut().expect("it is there until the end").write_all(bytes),
            Sink::Rewriting { spool: file, .. } | Sink::Stream(file) => file.write_all(bytes),
        };
        written.with_context(|| cannot_write(&self.path))
    }

    pub fn finish(mut self) -> Result<()> {
        // A signal waits for this lock, so it never finds a file half changed.
        let mut unfinished = unfinished();
        let finished = match &mut self.sink {
            Sink::Replacing => unfinished.take().map_or(Ok(()), AtomicWriteFile::commit),
            Sink::Rewriting { spool, file } => {
                spool.rewind().and_then(|()| io::copy(spool, file)).and_then(|length| file.set_len(length))
            }
            Sink::Stream(_) => Ok(()),
        };
        drop(unfinished);
        finished.with_context(|| cannot_write(&self.path))
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        unfinished().take();
    }
}

/// Discards an unfinished output, and ends the process through `exit` before anything more is written.
pub fn discard_and(exit: impl FnOnce()) {
    let mut unfinished = unfinished();
    unfinished.take();
    exit();
}

/// As [`discard_and`], for a thread that may hold the lock itself.
pub fn try_to_discard() {
    if let Ok(mut unfinished) = UNFINISHED.try_lock() {
        unfinished.take();
    }
}

impl Sink {
    fn open(path: &Path, inputs: &[PathBuf]) -> Result<Self> {
        let metadata = match fs::metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::replacing(&new_target(path)?)?),
            other => other?,
        };
        if !metadata.is_file() {
            return Ok(Self::Stream(File::options().write(true).open(path)?));
        }
        // Opening a pipe to compare it would wait for a writer.
        for input in inputs.iter().filter(|input| input.is_file()) {
            ensure!(!same_file::is_same_file(path, input).unwrap_or(false), "it is the input {}", input.display());
        }
        // Root could write it all the same, but whoever made it read-only meant to keep it.
        ensure!(!metadata.permissions().readonly(), "it is read-only");

        let file = File::options().write(true).open(path)?;
        let handle = Handle::from_file(file.try_clone()?)?;
        if let Some(standard) = [Handle::stdout(), Handle::stderr()].into_iter().flatten().find(|of| *of == handle) {
            return Ok(Self::Stream(standard.as_file().try_clone()?));
        }
        if path.starts_with("/dev/fd") || path.starts_with("/proc/self/fd") {
            return Ok(Self::Stream(File::options().append(true).open(path)?));
        }
        // A symbolic link keeps pointing at the file, which is replaced in its own folder.
        let target = fs::canonicalize(path)?;
        if !has_other_names(&metadata) {
            match Self::replacing(&target) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
                other => return Ok(other?),
            }
        }
        let spool = tempfile::tempfile_in(target.parent().unwrap_or(&target)).or_else(|_| tempfile::tempfile())?;
        Ok(Self::Rewriting { spool, file })
    }

    fn replacing(target: &Path) -> io::Result<Self> {
        let mut unfinished = unfinished();
        *unfinished = Some(AtomicWriteFile::open(target)?);
        Ok(Self::Replacing)
    }
}

/// Where a file that does not exist yet would be made. Making it for a moment lets the system follow a dangling link,
/// and refuse a name that it cannot take, before any work is done.
fn new_target(path: &Path) -> io::Result<PathBuf> {
    let _no_signal_meanwhile = unfinished();
    File::options().append(true).create(true).open(path)?;
    let target = fs::canonicalize(path)?;
    fs::remove_file(&target).map(|()| target)
}

#[cfg(unix)]
fn has_other_names(metadata: &Metadata) -> bool {
    std::os::unix::fs::MetadataExt::nlink(metadata) > 1
}

#[cfg(not(unix))]
fn has_other_names(_: &Metadata) -> bool {
    false
}

fn unfinished() -> MutexGuard<'static, Option<AtomicWriteFile>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
