//! A model whose answer is known.

use lutquant_files::ElementType;

use crate::{Recipe, Tensor};

impl Recipe {
    /// The file of a tiny Llama that answers anything with `words`, again and again. Each is one token, and no two are
    /// alike. A control token or a mark of the vocabulary stands for itself.
    pub fn scripted(words: &[&[u8]]) -> Vec<u8> {
        let (recipe, script) = Self::tiny("llama").with_words(words);
        let (vocabulary, width) = (recipe.vocabulary_size(), recipe.size("embedding_length"));
        // A token's embedding says which word comes next, and the layers add nothing to it.
        let one_hot = |column_of: &dyn Fn(usize) -> Option<usize>| -> Vec<f32> {
            (0..vocabulary * width).map(|at| f32::from(column_of(at / width) == Some(at % width))).collect()
        };
        let place = |token: usize| script.iter().position(|&word| word == token);
        let mut tensors = recipe.tensors();
        for Tensor { name, element_type, bytes, .. } in &mut tensors {
            let floats = match name.as_str() {
                "token_embd.weight" => {
                    one_hot(&|token| Some(place(token).map_or(0, |place| (place + 1) % script.len())))
                }
                "output.weight" => one_hot(&place),
                _ if name.contains("attn_output") || name.contains("ffn_down") => {
                    bytes.fill(0);
                    continue;
                }
                _ => continue,
            };
            (*element_type, *bytes) = (ElementType::F32, bytemuck::cast_slice(&floats).into());
        }
        recipe.bytes_with(&tensors)
    }
}
