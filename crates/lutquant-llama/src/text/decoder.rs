use std::fmt;
use std::sync::Arc;

use encoding_rs::UTF_8;

use super::vocabulary::Vocabulary;

/// Turns tokens into text as they come. A character's bytes are held back until it is whole, and bytes that make none
/// become U+FFFD. Control tokens give no text.
pub struct Decoder {
    vocabulary: Arc<Vocabulary>,
    utf8: encoding_rs::Decoder,
}

impl Decoder {
    pub(super) fn new(vocabulary: Arc<Vocabulary>) -> Self {
        Self { vocabulary, utf8: UTF_8.new_decoder_without_bom_handling() }
    }

    /// The text that `token` completes.
    pub fn push(&mut self, token: u32) -> String {
        self.decode(&self.vocabulary.bytes(token), false)
    }

    /// What is left after the last token: U+FFFD if that ended partway through a character. The decoder starts anew.
    pub fn finish(&mut self) -> String {
        let rest = self.decode(&[], true);
        *self = Self::new(self.vocabulary.clone());
        rest
    }

    fn decode(&mut self, bytes: &[u8], is_last: bool) -> String {
        let mut text = String::with_capacity(self.utf8.max_utf8_buffer_length(bytes.len()).expect("a token is short"));
        _ = self.utf8.decode_to_string(bytes, &mut text, is_last);
        text
    }
}

impl fmt::Debug for Decoder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Decoder").finish_non_exhaustive()
    }
}
