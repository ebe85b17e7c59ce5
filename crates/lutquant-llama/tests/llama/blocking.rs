//! `Llama`, whose calls block.

use std::ops::ControlFlow;

use lutquant::{Precision, files};
use lutquant_llama::{Config, Error, Llama, Options};
use xtask_models::Recipe;

use crate::common::*;

fn llama(name: &str) -> Llama {
    let file = files::Model::from_bytes(Recipe::tiny(name).bytes()).unwrap();
    let config = Config::of(&file).unwrap();
    assert_eq!((config.context, config.vocabulary), (4096, 320));
    let options = Options { context: CONTEXT, batch: BATCH, all_logits: true, precision: Precision::Exact };
    Llama::load(&AT_WEBGPU_LIMITS, &file, options).unwrap()
}

#[test]
fn it_goes_on_from_what_it_was_fed_and_rewinds_even_a_recurrent_model() {
    for name in ["llama", "granitehybrid-dense"] {
        let (mut llama, mut model, mut text) = (llama(name), load(&tiny(name)).wait(), random_tokens(50));
        let (expected, prompt) = (greedy(&mut model, &text, 4), text[40..].to_vec());
        llama.feed(&text[..40]).unwrap();
        let keep = |token| {
            text.push(token);
            ControlFlow::Continue(())
        };
        llama.generate(&prompt, 4, keep).unwrap();
        assert_eq!(text[50..], expected);
        // The last token has not been fed.
        assert_same_logits(&llama.logits(&text[53..], 1).unwrap(), &fresh_logits(&mut model, &text));
        llama.rewind(20);
        assert_same_logits(&llama.logits(&text[20..25], 2).unwrap()[..320], &fresh_logits(&mut model, &text[..24]));
    }
}

#[test]
fn its_stages_can_be_recorded_by_hand() {
    let (mut llama, tokens, gpu) = (llama("llama"), random_tokens(6), &*AT_WEBGPU_LIMITS);
    let expected = llama.logits(&tokens, 1).unwrap();
    let mut record = |tokens: &[u32]| {
        let stages = llama.stages(tokens.len(), 1).unwrap();
        assert!(
            stages[0].is_library() && stages.last().is_some_and(|last| last.name == "arg_max" && !last.is_library())
        );
        llama.set_input(0, tokens);
        let mut encoder = gpu.device().create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        stages.iter().for_each(|stage| stage.record(&mut pass));
        drop(pass);
        gpu.queue().submit([encoder.finish()]);
        llama.rewind(5);
        llama.logits(&random_tokens(6)[5..], 1).unwrap()
    };
    assert_ne!(record(&[1, 2, 3, 4, 5]), expected);
    assert_same_logits(&record(&tokens[..5]), &expected);
}

#[test]
fn a_mistake_is_an_error_that_leaves_it_as_it_was() {
    let mut llama = llama("llama");
    let error = llama.feed(&[320]).unwrap_err();
    assert!(matches!(error.downcast_ref(), Some(Error::UnknownToken { token: 320, vocabulary: 320, .. })));
    llama.feed(&random_tokens(CONTEXT - 1)).unwrap();
    let errors = [
        llama.feed(&[0, 0]).unwrap_err(),
        llama.generate(&[0], 2, |_| ControlFlow::Continue(())).unwrap_err(),
        llama.logits(&[0; BATCH + 1], 1).unwrap_err(),
    ];
    let beyond = "161 tokens are beyond the context of 160";
    assert_eq!(errors.map(|error| error.to_string()), [beyond, beyond, "a pass takes 1 to 32 tokens, not 33"]);
    assert_eq!(llama.logits(&[0], 1).unwrap().len(), 320);
}
