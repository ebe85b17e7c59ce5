//! Runs tiny models as an app would. These tests fail where there is no adapter.

mod against_llama_cpp;
mod blocking;
mod cache;
mod chat;
mod command;
mod common;
mod download;
mod figures;
mod loading;
mod refusals;
mod tokenizer;
