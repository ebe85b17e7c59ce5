//! The wasm half of lutquant's demo page, and of its tests in a browser. `cargo xtask web` builds and serves it.
//!
//! To load a model in your own page, start from `source.rs` and `model.rs`.
#![cfg(target_family = "wasm")]

mod chain;
mod check;
mod demo;
mod failure;
mod model;
mod source;
mod speed;
mod suite;

use std::sync::Arc;

use lutquant::Context;
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    /// Raises the window's `error` event, as an uncaught exception does.
    #[wasm_bindgen(js_name = reportError)]
    fn report_error(message: &str);
}

#[wasm_bindgen(start)]
fn start() {
    // A panic leaves its promise pending for ever, so the page has to hear of it in another way.
    std::panic::set_hook(Box::new(|panic| report_error(&panic.to_string())));
}

/// A browser validates bind groups and passes after the call that made them has returned.
fn report_device_errors(gpu: &Context) {
    gpu.device().on_uncaptured_error(Arc::new(|error| report_error(&error.to_string())));
}

fn to_js(error: anyhow::Error) -> JsError {
    JsError::new(&format!("{error:#}"))
}

fn from_js(thrown: JsValue) -> anyhow::Error {
    match thrown.dyn_ref::<js_sys::Error>() {
        Some(error) => anyhow::Error::msg(String::from(error.message())),
        None => anyhow::anyhow!("{thrown:?}"),
    }
}
