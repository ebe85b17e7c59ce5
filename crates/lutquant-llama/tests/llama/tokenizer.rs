use lutquant::files::{self, Text};
use lutquant_llama::Tokenizer;
use xtask_models::{PRE_TOKENIZERS, Recipe, tricky_text};

use crate::figures::FIXTURES;

fn of(recipe: &Recipe) -> Tokenizer {
    Tokenizer::of(&files::Model::from_bytes(recipe.bytes_with(&[])).unwrap()).unwrap()
}

fn with_tokens(spellings: &[&str], merges: &[&str]) -> Recipe {
    let texts = |texts: &[&str]| texts.iter().map(|&text| text.into()).collect::<Vec<Text>>();
    let recipe = Recipe::tiny("qwen2").without("tokenizer.ggml.token_type");
    recipe.set("tokenizer.ggml.tokens", texts(spellings)).set("tokenizer.ggml.merges", texts(merges))
}

#[test]
fn each_pre_tokenizer_gives_llama_cpps_tokens_and_they_give_the_text_back() {
    for name in PRE_TOKENIZERS {
        let (tokenizer, text) = (of(&Recipe::tiny("llama").with_tricky_vocabulary(name)), tricky_text(name));
        let expected: Vec<u32> = serde_json::from_str(FIXTURES["tokens"][name].as_str().unwrap()).unwrap();
        assert_eq!(tokenizer.tokenize(&text).unwrap(), expected, "{name}");

        let mut decode = tokenizer.decoder();
        let mut text_of = |tokens: Vec<u32>| tokens.into_iter().map(|token| decode(token).unwrap()).collect::<String>();
        assert_eq!(text_of(tokenizer.tokenize_plain(&text).unwrap()), text, "{name}");
        assert_eq!(text_of(tokenizer.encode(&text).unwrap()), text.replace("<|im_start|>", ""), "{name}");
    }
}

#[test]
fn only_llama_3_and_tekken_start_with_bos_unless_the_file_says() {
    for name in PRE_TOKENIZERS {
        let recipe = Recipe::tiny("llama").with_vocabulary(name);
        assert_eq!(of(&recipe).start.is_some(), ["llama-bpe", "tekken"].contains(&name), "{name}");
        for wants in [false, true] {
            assert_eq!(of(&recipe.clone().set("tokenizer.ggml.add_bos_token", wants)).start.is_some(), wants, "{name}");
        }
    }
}

#[test]
fn a_merge_whose_result_is_no_token_leads_on_or_falls_back() {
    let tokenizer = of(&with_tokens(&["a", "b", "c", "abc", "bb"], &["a b", "b b", "ab c"]));
    assert_eq!(["abc", "abb"].map(|text| tokenizer.tokenize(text).unwrap()), [vec![3], vec![0, 1, 1]]);
}

#[test]
fn texts_end_at_the_files_tokens_and_at_known_spellings() {
    let spellings = ["a", "b", "c", "<|endoftext|>", "</s>", "<|end|>", "<|return|>", "<|call|>"];
    let ends = |spellings| {
        let recipe = with_tokens(spellings, &[])
            .set("tokenizer.ggml.eos_token_id", 1u32)
            .set("tokenizer.ggml.eom_token_id", 2u32);
        let mut ends = of(&recipe).ends;
        ends.sort_unstable();
        ends
    };
    assert_eq!(ends(&spellings[..7]), [1, 2, 3, 4, 5, 6]);
    assert_eq!(ends(&spellings), [1, 2, 3, 4, 6, 7]);
}
