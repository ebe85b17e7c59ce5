//! A file whose bytes stay outside wasm memory until they are asked for.

use std::io;
use std::ops::Range;

use js_sys::Uint8Array;
use lutquant_llama::Source;
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    /// An object with a `size`, and with `async read(start, end)`, which gives an `ArrayBuffer`. Offsets are `f64`,
    /// since a `usize` ends at 4 GiB here.
    pub type File;
    #[wasm_bindgen(method, getter)]
    fn size(this: &File) -> f64;
    #[wasm_bindgen(method, catch, js_name = read)]
    async fn read_buffer(this: &File, start: f64, end: f64) -> Result<JsValue, JsValue>;
}

impl Source for File {
    fn length(&self) -> u64 {
        self.size() as u64
    }

    async fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        match self.read_buffer(range.start as f64, range.end as f64).await {
            Ok(buffer) => Ok(Uint8Array::new(&buffer).to_vec()),
            Err(thrown) => Err(io::Error::other(String::from(thrown.unchecked_into::<js_sys::Error>().message()))),
        }
    }
}
