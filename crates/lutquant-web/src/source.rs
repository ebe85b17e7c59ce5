//! A file whose bytes stay outside wasm memory until they are asked for.

use std::fmt;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use js_sys::{Promise, Uint8Array};
use wasm_bindgen::{JsCast, JsValue};
use wasm_bindgen_futures::JsFuture;
use web_sys::{Blob, Headers, RequestCache, RequestInit, RequestMode, Response};

use crate::from_js;

/// Offsets are `u64` throughout, because a `usize` ends at 4 GiB here.
pub enum Source {
    Blob(Blob),
    Url { url: String, length: u64 },
}

/// The context of every error here, which tells them from errors in what was read.
#[derive(Debug)]
pub struct Unreadable;

impl fmt::Display for Unreadable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the file could not be read")
    }
}

impl Source {
    /// Takes a `File` or another `Blob`, or a URL on the page's own origin.
    pub async fn open(file: JsValue) -> Result<Self> {
        // A checked cast would refuse a blob from another frame.
        let Some(url) = file.as_string() else { return Ok(Self::Blob(file.unchecked_into())) };
        Ok(Self::Url { length: request_length(&url).await.context(Unreadable)?, url })
    }

    pub fn length(&self) -> u64 {
        match self {
            Self::Blob(blob) => blob.size() as u64,
            Self::Url { length, .. } => *length,
        }
    }

    pub async fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        if range.is_empty() { Ok(Vec::new()) } else { self.fetch(range).await.context(Unreadable) }
    }

    async fn fetch(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let buffer = match self {
            // The overload that takes i32 would wrap at 2 GiB.
            Self::Blob(blob) => {
                blob.slice_with_f64_and_f64(range.start as f64, range.end as f64).map_err(from_js)?.array_buffer()
            }
            Self::Url { url, .. } => request(url, range.clone()).await?.array_buffer().map_err(from_js)?,
        };
        let bytes = Uint8Array::new(&settled(buffer).await?);
        ensure!(u64::from(bytes.length()) == range.end - range.start, "its length has changed since it was opened");
        Ok(bytes.to_vec())
    }
}

async fn request_length(url: &str) -> Result<u64> {
    let stated = request(url, 0..1).await?.headers().get("Content-Range").map_err(from_js)?;
    let length = stated.and_then(|range| range.rsplit_once('/')?.1.parse().ok());
    length.context("the server does not say how long it is")
}

async fn request(url: &str, range: Range<u64>) -> Result<Response> {
    let headers = Headers::new().map_err(from_js)?;
    headers.set("Range", &format!("bytes={}-{}", range.start, range.end - 1)).map_err(from_js)?;
    let options = RequestInit::new();
    options.set_headers(&headers);
    options.set_mode(RequestMode::SameOrigin);
    options.set_cache(RequestCache::NoStore);
    let window = web_sys::window().context("there is no window")?;
    let fetched = settled(window.fetch_with_str_and_init(url, &options)).await;
    let response: Response = fetched.context("its server cannot be reached")?.unchecked_into();
    match response.status() {
        // An empty file has no first byte, and its refusal gives the length.
        206 | 416 => Ok(response),
        200 => {
            // The whole model would be on its way.
            drop(response.body().map(|body| body.cancel()));
            bail!("the server cannot send it in pieces (it does not answer ranged requests)")
        }
        status => bail!("the server answered with status {status}"),
    }
}

async fn settled(promise: Promise) -> Result<JsValue> {
    JsFuture::from(promise).await.map_err(from_js)
}
