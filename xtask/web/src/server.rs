//! Serves a list of files on loopback, whole or by ranges.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, HOST};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use tokio::net::TcpListener;
use tower_http::cors::CorsLayer;
use tower_http::services::ServeFile;

/// Files under their names in a URL. A request is only ever looked up here, so it can reach no other file.
pub type Files = BTreeMap<String, PathBuf>;

/// How the files stand to other origins.
pub enum Policy {
    OwnOrigin,
    /// As with a model hub. It is for the tests' own files.
    AnyOrigin,
    /// Pages may then share memory between threads, as wllama does.
    Isolated,
}

/// Serves until the program ends, and returns the URL.
pub async fn start(port: u16, files: Files, policy: Policy) -> Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
    let url = format!("http://{}/", listener.local_addr()?);
    let router = Router::new().fallback(answer).with_state(Arc::new(files));
    let router = match policy {
        Policy::OwnOrigin => router,
        Policy::AnyOrigin => router.layer(CorsLayer::permissive()),
        Policy::Isolated => router.layer(map_response(|response: Response| async {
            (
                [("cross-origin-opener-policy", "same-origin"), ("cross-origin-embedder-policy", "require-corp")],
                response,
            )
        })),
    };
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(url)
}

pub fn files_in(dir: &Path) -> Result<Files> {
    let entries = dir.read_dir().with_context(|| format!("cannot list {dir:?}"))?;
    entries.map(|entry| Ok(entry.map(|entry| (entry.file_name().to_string_lossy().into(), entry.path()))?)).collect()
}

async fn answer(State(files): State<Arc<Files>>, request: Request) -> Result<Response, StatusCode> {
    // Another site's name may be made to point at loopback.
    let host = request.headers().get(HOST).and_then(|host| host.to_str().ok()?.split(':').next());
    if !matches!(host, Some("127.0.0.1" | "localhost")) {
        return Err(StatusCode::FORBIDDEN);
    }
    let name = request.uri().path().trim_start_matches('/');
    let path = files.get(if name.is_empty() { "index.html" } else { name }).ok_or(StatusCode::NOT_FOUND)?;
    let file = ServeFile::new(path).try_call(request).await.or(Err(StatusCode::INTERNAL_SERVER_ERROR))?;
    Ok(([(CACHE_CONTROL, "no-store")], file).into_response())
}

#[cfg(test)]
mod tests {
    use std::io::{self, Write};
    use std::net::TcpStream;

    use super::*;

    #[test]
    fn serves_ranges_of_listed_files_and_nothing_else() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("digits"), "0123456789").unwrap();
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let url = runtime.block_on(start(0, files_in(dir.path()).unwrap(), Policy::OwnOrigin)).unwrap();
        std::fs::write(dir.path().join("unlisted"), "0123456789").unwrap();
        for (path, headers, status, end) in [
            ("/digits?a=b", "Host: localhost:1", "200", "\r\n0123456789"),
            ("/digits", "Host: localhost\r\nRange: bytes=2-4", "206", "\r\n234"),
            ("/digits", "Host: localhost\r\nRange: bytes=8-18446744073709551615", "206", "\r\n89"),
            ("/digits", "Host: localhost\r\nRange: bytes=10-", "416", "\r\n\r\n"),
            ("/../digits", "Host: localhost", "404", "\r\n\r\n"),
            ("/unlisted", "Host: localhost", "404", "\r\n\r\n"),
            ("/digits", "Host: elsewhere.invalid", "403", "\r\n\r\n"),
        ] {
            let mut stream = TcpStream::connect(url.trim_start_matches("http://").trim_end_matches('/')).unwrap();
            write!(stream, "GET {path} HTTP/1.1\r\nConnection: close\r\n{headers}\r\n\r\n").unwrap();
            let response = io::read_to_string(stream).unwrap();
            assert!(response.starts_with(&format!("HTTP/1.1 {status}")) && response.ends_with(end), "{response}");
        }
    }
}
