//! From text to tokens and back, and conversations.

mod chat;
mod decoder;
mod reasoning;
mod reply;
mod template;
mod tokenizer;
mod vocabulary;
mod words;

pub use chat::{Chat, Message, Role};
pub use decoder::Decoder;
pub use reply::{Ending, Piece, Reply};
pub use tokenizer::Tokenizer;
