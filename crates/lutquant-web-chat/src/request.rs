//! What the page asks of the model.

use lutquant_llama::{Message, Role, Sampling};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    /// A question, all that was said before it, and how to sample.
    pub type Request;
    #[wasm_bindgen(method, getter)]
    pub fn question(this: &Request) -> String;
    #[wasm_bindgen(method, getter)]
    pub fn limit(this: &Request) -> Option<usize>;
    #[wasm_bindgen(method, getter)]
    fn earlier(this: &Request) -> Vec<Turn>;
    #[wasm_bindgen(method, getter)]
    fn temperature(this: &Request) -> f32;
    #[wasm_bindgen(method, getter, js_name = topK)]
    fn top_k(this: &Request) -> usize;
    #[wasm_bindgen(method, getter, js_name = topP)]
    fn top_p(this: &Request) -> f32;
    #[wasm_bindgen(method, getter, js_name = minP)]
    fn min_p(this: &Request) -> f32;
    #[wasm_bindgen(method, getter)]
    fn seed(this: &Request) -> u32;

    type Turn;
    #[wasm_bindgen(method, getter)]
    fn role(this: &Turn) -> String;
    #[wasm_bindgen(method, getter)]
    fn text(this: &Turn) -> String;
}

impl Request {
    pub fn messages(&self) -> Vec<Message> {
        let role = |turn: &Turn| match turn.role().as_str() {
            "system" => Role::System,
            "assistant" => Role::Assistant,
            _ => Role::User,
        };
        self.earlier().iter().map(|turn| Message::new(role(turn), turn.text())).collect()
    }

    pub fn sampling(&self) -> Sampling {
        let sampling = Sampling::default().temperature(self.temperature()).seed(self.seed().into());
        sampling.top_k(self.top_k()).top_p(self.top_p()).min_p(self.min_p())
    }
}
