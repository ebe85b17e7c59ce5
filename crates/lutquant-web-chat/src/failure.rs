//! Sorts errors by what a visitor can do about them. `page/chat-advice.js` has advice for each kind.

use js_sys::Reflect;
use lutquant_llama::Error;
use wasm_bindgen::JsValue;

/// It is thrown as an `Error` with a `kind`.
pub struct Failure(Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<Failure> for JsValue {
    fn from(Failure(error): Failure) -> Self {
        let kind = match error {
            Error::File(_) | Error::Malformed { .. } => "invalid",
            Error::Unreadable(_) => "unreadable",
            Error::Unsupported { .. } => "unsupported",
            Error::NotFinite { .. } => "damaged",
            Error::Template { .. } => "template",
            Error::ContextFull { .. } => "full",
            Error::ContextBeyondDevice { .. } | Error::OutOfMemory { .. } => "memory",
            Error::Setting { .. } => "setting",
            Error::DeviceLost => "lost",
            Error::Gpu { .. } => "refused",
            _ => "other",
        };
        let thrown = js_sys::Error::new(&error.to_string());
        _ = Reflect::set(&thrown, &"kind".into(), &kind.into());
        thrown.into()
    }
}
