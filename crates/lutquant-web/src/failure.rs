//! Sorts errors by what a visitor can do about them. The page has advice for each kind.

use lutquant::check::Fault;
use lutquant::{Error, files};
use serde_json::{Value, json};

use crate::source::Unreadable;

/// Whether no later tensor could be checked either.
pub fn ends_the_check(error: &anyhow::Error) -> bool {
    error.is::<Unreadable>() || matches!(error.downcast_ref(), Some(Error::DeviceLost))
}

pub fn describe(error: &anyhow::Error) -> Value {
    json!({ "kind": kind(error), "cause": format!("{error:#}") })
}

fn kind(error: &anyhow::Error) -> Option<&'static str> {
    match (error.downcast_ref(), error.downcast_ref()) {
        (Some(Fault::NotFinite { .. }), _) => Some("damaged"),
        (Some(_), _) => Some("wrong"),
        (_, Some(Error::DeviceLost)) => Some("lost"),
        (_, Some(Error::OutOfMemory { .. })) => Some("memory"),
        (_, Some(Error::Device { .. })) => Some("refused"),
        _ if error.is::<Unreadable>() => Some("unreadable"),
        _ => error.is::<files::Error>().then_some("invalid"),
    }
}
