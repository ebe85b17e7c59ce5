//! What a model takes from its cache, and that this never changes a result.

use std::pin::pin;
use std::task::{Context, Waker};

use lutquant::wgpu;
use lutquant_llama::{Model, Sampling};

use crate::common::*;

/// With keys and values alone, with windows, and with each recurrent layer.
const KINDS: [&str; 4] = ["llama", "gpt-oss", "granitehybrid-dense", "qwen35"];

#[test]
fn a_text_that_goes_on_is_not_computed_again() {
    for name in KINDS {
        let (mut model, mut text) = (load(&tiny(name)).wait(), random_tokens(70));
        text.extend(greedy(&mut model, &text, 5));
        text.extend([1, 2, 3]);
        assert_eq!(fresh_tokens(&mut model, &text), 4, "{name}");
        assert_same_logits(&model.logits(&text, 1).wait(), &fresh_logits(&mut model, &text));
    }
}

#[test]
fn another_answer_starts_from_the_end_of_the_prompt() {
    for name in KINDS {
        let (mut model, prompt) = (load(&tiny(name)).wait(), random_tokens(70));
        // Long enough to overwrite all that a ring held.
        greedy(&mut model, &prompt, 50);
        let text = [&prompt[..], &[300, 301]].concat();
        assert_eq!(fresh_tokens(&mut model, &text), 2, "{name}");
        assert_same_logits(&model.logits(&text, 1).wait(), &fresh_logits(&mut model, &text));
    }
}

#[test]
fn an_edit_before_the_checkpoint_starts_over_where_it_must() {
    for (name, fresh) in KINDS.into_iter().zip([30, 70, 70, 70]) {
        let (mut model, mut text) = (load(&tiny(name)).wait(), random_tokens(70));
        greedy(&mut model, &text, 2);
        text[40] = 300;
        assert_eq!(fresh_tokens(&mut model, &text), fresh, "{name}");
        assert_same_logits(&model.logits(&text, 1).wait(), &fresh_logits(&mut model, &text));
    }
}

#[test]
fn a_future_may_be_dropped_at_any_point() {
    let (mut model, text) = (load(&tiny("qwen35")).wait(), random_tokens(80));
    let expected = model.logits(&text, 1).wait();
    for polls in 1..10 {
        greedy(&mut model, &text[..10], 1);
        let mut generation = model.generate(&text[..79], 3, Sampling::default()).unwrap();
        for _ in 0..polls {
            _ = pin!(generation.next()).poll(&mut Context::from_waker(Waker::noop()));
            AT_WEBGPU_LIMITS.device().poll(wgpu::PollType::wait_indefinitely()).unwrap();
        }
        drop(generation);
        assert_same_logits(&model.logits(&text, 1).wait(), &expected);
    }
}

#[test]
fn a_frame_loop_that_polls_a_new_future_each_time_loses_no_token() {
    let (mut model, prompt, mut tokens) = (load(&tiny("llama")).wait(), random_tokens(40), Vec::new());
    let expected = greedy(&mut model, &prompt, 8);
    let mut generation = model.generate(&prompt, 8, Sampling::default()).unwrap();
    while tokens.len() < 8 {
        if let std::task::Poll::Ready(token) = pin!(generation.next()).poll(&mut Context::from_waker(Waker::noop())) {
            tokens.push(token.unwrap().unwrap());
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    assert_eq!((tokens, generation.next().wait(), generation.next().wait()), (expected, None, None));
}

#[test]
fn generating_stops_where_the_context_is_full() {
    let mut model = load(&tiny("llama")).wait();
    assert_eq!(greedy(&mut model, &random_tokens(CONTEXT - 2), usize::MAX).len(), 3);
    assert_eq!(greedy(&mut model, &random_tokens(CONTEXT), 0), [0u32; 0]);
}

#[test]
fn a_seed_gives_the_same_tokens_whatever_is_cached() {
    let (mut model, prompt) = (load(&tiny("llama")).wait(), random_tokens(40));
    let mut with = |seed| {
        let mut generation =
            model.generate(&prompt, 12, Sampling::default().temperature(1.5).top_k(20).seed(seed)).unwrap();
        std::iter::from_fn(|| generation.next().wait()).collect::<Vec<_>>()
    };
    let [first, other, again] = [1, 2, 1].map(&mut with);
    assert!(first == again && first != other, "{first:?} {other:?} {again:?}");
}

fn fresh_tokens(model: &mut Model, text: &[u32]) -> usize {
    model.generate(text, 1, Sampling::default()).unwrap().fresh_tokens()
}
