//! Fetches a model once, into the user's cache folder.

use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;
use std::{env, fs, io, process};

use anyhow::{Context, Result};
use lutquant::files::{self, ErrorKind, Escaped};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::tls::{RootCerts, TlsConfig};

use crate::terminal::{note, progress_bar};

const UNSAFE_IN_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const PATIENCE: Option<Duration> = Some(Duration::from_secs(60));

/// The file that an interrupt must remove.
static UNFINISHED: LazyLock<Mutex<PathBuf>> = LazyLock::new(Mutex::default);

pub fn is_url(model: &str) -> bool {
    model.starts_with("https://") || model.starts_with("http://")
}

/// Returns the file's path, once it and any other shards of its model are there.
pub fn fetch(url: &str) -> Result<PathBuf> {
    let cache = env::var_os("LUTQUANT_CACHE").map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("lutquant")));
    let cache = cache.context("there is no cache folder; name one in LUTQUANT_CACHE")?;
    let url = url.trim_end_matches("?download=true");
    ctrlc::set_handler(|| {
        UNFINISHED.lock().iter().for_each(|path| _ = fs::remove_file(&**path));
        process::exit(130);
    })?;
    for url in shards_of(url) {
        let path = cache.join(place_of(&url));
        if !path.is_file() {
            download(&url, &path).with_context(|| format!("cannot download {url}"))?;
            note(format_args!("Saved as {}", Escaped(path.display())));
        }
    }
    Ok(cache.join(place_of(url)))
}

/// A split model's files end as in `-00001-of-00003.gguf`.
fn shards_of(url: &str) -> Vec<String> {
    let split = || {
        let (start, count) = url.strip_suffix(".gguf")?.rsplit_once("-of-")?;
        let (stem, number) = start.rsplit_once('-')?;
        let [number, count] = [number, count].map(|digits| digits.parse::<u16>().ok().filter(|_| digits.len() == 5));
        Some((stem, number?, count?)).filter(|&(_, number, count)| (1..=count).contains(&number))
    };
    match split() {
        Some((stem, _, count)) => (1..=count).map(|number| format!("{stem}-{number:05}-of-{count:05}.gguf")).collect(),
        None => vec![url.into()],
    }
}

/// A relative path that follows the URL's, and cannot lead out of its folder.
fn place_of(url: &str) -> PathBuf {
    let names = url.split('/').skip(2).filter(|name| !name.is_empty());
    let spelt = |name: &str| {
        let unsafe_bytes = if name.starts_with('.') { NON_ALPHANUMERIC } else { UNSAFE_IN_NAMES };
        utf8_percent_encode(name, unsafe_bytes).to_string()
    };
    names.map(spelt).collect()
}

/// The file appears at `path` only once it is whole.
fn download(url: &str, path: &Path) -> Result<()> {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let config =
        ureq::Agent::config_builder().tls_config(tls).timeout_connect(PATIENCE).timeout_recv_response(PATIENCE);
    let body = config.build().new_agent().get(url).call()?.into_body();

    let folder = path.parent().context("it names no file")?;
    let created =
        fs::create_dir_all(folder).and_then(|()| tempfile::Builder::new().suffix(".part").tempfile_in(folder));
    let mut partial = created.with_context(|| format!("cannot write in {}", folder.display()))?;
    *UNFINISHED.lock().expect("nothing panics with it") = partial.path().into();

    let bar = progress_bar("Downloading");
    body.content_length().into_iter().for_each(|length| bar.set_length(length));
    io::copy(&mut bar.wrap_read(body.into_reader()), &mut partial)?;
    // A page that asks for a login, or a file that was cut short, must not stand in for the model from now on.
    match files::Model::open(partial.path()) {
        Err(error) if !matches!(error.kind(), ErrorKind::MissingShard { .. }) => Err(error.kind().clone().into()),
        _ => Ok(partial.persist(path).map(drop)?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_has_a_place_of_its_own_within_the_cache() {
        for (url, place) in [
            ("https://host.example/a/b-1_2.gguf", "host.example/a/b-1_2.gguf"),
            ("http://localhost:80//a?b=c", "localhost%3A80/a%3Fb%3Dc"),
            (r"https://host.example/../..\a", "host.example/%2E%2E/%2E%2E%5Ca"),
        ] {
            assert_eq!(place_of(url), Path::new(place));
        }
    }

    #[test]
    fn any_shard_stands_for_all() {
        assert_eq!(
            shards_of("http://h/a-b-00002-of-00002.gguf"),
            [1, 2].map(|n| format!("http://h/a-b-0000{n}-of-00002.gguf"))
        );
        for url in ["http://h/a.gguf", "http://h/best-1-of-2.gguf", "http://h/a-00003-of-00002.gguf"] {
            assert_eq!(shards_of(url), [url]);
        }
    }
}
