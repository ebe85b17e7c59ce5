//! The command with a model's URL, against a server on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::thread::JoinHandle;

use xtask_models::Recipe;

use crate::command::{Outcome, command_in, outcome_of};

/// Gives one response to each of the first requests, and then goes away. The thread returns what they asked for.
fn serve(responses: Vec<Vec<u8>>) -> (String, JoinHandle<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/owner/model.gguf", listener.local_addr().unwrap());
    let answer = move |response: Vec<u8>| {
        let (mut stream, _) = listener.accept().unwrap();
        let head: Vec<String> =
            BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        stream.write_all(&response).unwrap();
        head[0].split(' ').nth(1).unwrap().to_owned()
    };
    (url, std::thread::spawn(|| responses.into_iter().map(answer).collect()))
}

fn response(status: &str, length: usize, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n").as_bytes(), body].concat()
}

fn files_under(path: &Path) -> usize {
    path.read_dir()
        .map_or(path.is_file().into(), |entries| entries.map(|entry| files_under(&entry.unwrap().path())).sum())
}

#[test]
fn a_model_is_fetched_through_a_redirect_and_kept() {
    let (folder, model) = (tempfile::tempdir().unwrap(), Recipe::scripted(&[b"Hello", b"<|im_end|>"]));
    let (url, server) =
        serve(vec![response("302 Found\r\nLocation: /blob", 0, b""), response("200 OK", model.len(), &model)]);
    let chat = || {
        outcome_of(command_in(folder.path(), b"Hi\n").args([
            &url,
            "--chat",
            "--precision",
            "exact",
            "--limits",
            "webgpu",
        ]))
    };
    let Outcome { stdout, stderr, .. } = chat();
    assert!(stdout == "Hello\n" && stderr.starts_with("Saved as cache"), "{stderr}");
    assert_eq!(server.join().unwrap(), ["/owner/model.gguf", "/blob"]);
    assert_eq!((chat().stdout.as_str(), files_under(&folder.path().join("cache"))), ("Hello\n", 1));
}

#[test]
fn a_failed_download_names_its_cause_and_leaves_nothing() {
    let (model, page) = (Recipe::tiny("llama").bytes(), b"<!doctype html><html>Log in</html>");
    for (response, cause) in [
        (response("404 Not Found", 0, b""), "404"),
        (response("200 OK", page.len(), page), "HTML"),
        (response("200 OK", model.len(), &model[..100_000]), "disconnected"),
        (response("200 OK", 100_000, &model[..100_000]), "100000"),
    ] {
        let (folder, (url, _server)) = (tempfile::tempdir().unwrap(), serve(vec![response]));
        let Outcome { status, stderr, .. } = outcome_of(command_in(folder.path(), b"").args([&url, "--chat"]));
        assert!(status == Some(1) && stderr.starts_with(&format!("error: cannot download {url}: ")), "{stderr}");
        assert!(stderr.contains(cause) && stderr.lines().count() == 1, "{stderr}");
        assert_eq!(files_under(&folder.path().join("cache")), 0);
    }
}
