//! Serves a list of files on loopback, whole or by ranges, and passes on what the page posts.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use anyhow::{Context, Result};

const MOST_REQUEST_BYTES: u64 = 1 << 20;

/// Files under their names in a URL. A request is only ever looked up here, so it can reach no other file.
pub type Files = BTreeMap<String, PathBuf>;

pub struct Server {
    pub url: String,
    pub posts: Receiver<Post>,
}

/// A POST request, which waits for its reply. Dropping it replies with nothing.
pub struct Post {
    pub body: Vec<u8>,
    pub reply: Sender<String>,
}

impl Server {
    /// Serves until the program ends.
    pub fn start(port: u16, files: Files) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
        let url = format!("http://{}/", listener.local_addr()?);
        let (files, (sender, posts)) = (Arc::new(files), mpsc::channel());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (files, sender) = (files.clone(), sender.clone());
                // An error here is a client that left, or that does not speak HTTP.
                thread::spawn(move || answer(&stream, &files, &sender).ok());
            }
        });
        Ok(Self { url, posts })
    }
}

pub fn files_in(dir: &Path) -> Result<Files> {
    let entries = dir.read_dir().with_context(|| format!("cannot list {dir:?}"))?;
    entries.map(|entry| Ok(entry.map(|entry| (entry.file_name().to_string_lossy().into(), entry.path()))?)).collect()
}

fn answer(mut stream: &TcpStream, files: &Files, posts: &Sender<Post>) -> Result<()> {
    let (mut reader, mut head) = (BufReader::new(stream.take(MOST_REQUEST_BYTES)), Vec::new());
    while !head.ends_with(b"\r\n\r\n") && reader.read_until(b'\n', &mut head)? > 0 {}
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(&head)?;
    let header = |name: &str| {
        let found = request.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
        str::from_utf8(found.value).ok()
    };

    // Another site's name may be made to point at loopback.
    if !matches!(header("Host").and_then(|host| host.split(':').next()), Some("127.0.0.1" | "localhost")) {
        return send_head(stream, "403 Forbidden", 0, "");
    }
    if request.method == Some("POST") {
        let mut body = Vec::new();
        reader.take(header("Content-Length").context("no length")?.parse()?).read_to_end(&mut body)?;
        let (reply, replied) = mpsc::channel();
        posts.send(Post { body, reply })?;
        let reply = replied.recv().unwrap_or_default();
        send_head(stream, "200 OK", reply.len() as u64, "")?;
        return Ok(stream.write_all(reply.as_bytes())?);
    }
    let name = request.path.and_then(|path| path.strip_prefix('/')?.split('?').next()).context("no path")?;
    let name = if name.is_empty() { "index.html" } else { name };
    let Some(mut file) = files.get(name).and_then(|path| File::open(path).ok()) else {
        return send_head(stream, "404 Not Found", 0, "");
    };

    let length = file.metadata()?.len();
    let (status, bytes, stated) = match header("Range").and_then(|range| parse_range(range, length)) {
        None => ("200 OK", 0..length, String::new()),
        Some(bytes) if bytes.is_empty() => {
            ("416 Range Not Satisfiable", 0..0, format!("Content-Range: bytes */{length}\r\n"))
        }
        Some(bytes) => {
            let stated = format!("Content-Range: bytes {}-{}/{length}\r\n", bytes.start, bytes.end - 1);
            ("206 Partial Content", bytes, stated)
        }
    };
    send_head(stream, status, bytes.end - bytes.start, &format!("{stated}Content-Type: {}\r\n", content_type(name)))?;
    if request.method != Some("HEAD") {
        file.seek(SeekFrom::Start(bytes.start))?;
        io::copy(&mut file.take(bytes.end - bytes.start), &mut stream)?;
    }
    Ok(())
}

fn send_head(mut stream: &TcpStream, status: &str, length: u64, headers: &str) -> Result<()> {
    let always = "Cache-Control: no-store\r\nConnection: close\r\n";
    Ok(stream
        .write_all(format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\n{always}{headers}\r\n").as_bytes())?)
}

/// The part of a file that `bytes=FIRST-LAST` or `bytes=FIRST-` asks for. HTTP lets a server ignore other forms.
fn parse_range(header: &str, length: u64) -> Option<Range<u64>> {
    let (first, last) = header.strip_prefix("bytes=")?.split_once('-')?;
    let end = if last.is_empty() { length } else { last.parse::<u64>().ok()?.saturating_add(1) };
    Some(first.parse().ok()?..end.min(length))
}

fn content_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css",
        Some("js") => "text/javascript",
        Some("wasm") => "application/wasm",
        _ => "application/octet-stream",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn serves_ranges_of_listed_files_and_nothing_else() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("digits"), "0123456789").unwrap();
        let server = Server::start(0, files_in(dir.path()).unwrap()).unwrap();
        for (path, headers, status, end) in [
            ("/digits?a=b", "Host: localhost:1", "200", "\r\n0123456789"),
            ("/digits", "Host: localhost\r\nRange: bytes=2-4", "206", "\r\n234"),
            ("/digits", "Host: localhost\r\nRange: bytes=8-18446744073709551615", "206", "\r\n89"),
            ("/digits", "Host: localhost\r\nRange: bytes=10-", "416", "\r\n\r\n"),
            ("/../digits", "Host: localhost", "404", "\r\n\r\n"),
            ("/digits", "Host: elsewhere.invalid", "403", "\r\n\r\n"),
        ] {
            let mut stream =
                TcpStream::connect(server.url.trim_start_matches("http://").trim_end_matches('/')).unwrap();
            write!(stream, "GET {path} HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
            let response = io::read_to_string(stream).unwrap();
            assert!(response.starts_with(&format!("HTTP/1.1 {status}")) && response.ends_with(end), "{response}");
        }
    }
}
