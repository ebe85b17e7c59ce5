//! Compiles a shader on Chromium's own threads.
//!
//! wgpu has only `createComputePipeline`, behind which all of a device's other work waits, uploads included. But Chromium
//! answers that call at once if an equal pipeline exists, and this module makes one with `createComputePipelineAsync`.

use js_sys::{Array, Object, Promise, Reflect};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use crate::Source;
use crate::syntax::Binding;

const COMPUTE_STAGE: u32 = 4;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(thread_local_v2, js_namespace = navigator, js_name = userAgent)]
    static USER_AGENT: JsValue;

    type Device;
    #[wasm_bindgen(method, js_name = pushErrorScope)]
    fn push_error_scope(this: &Device, filter: &str);
    #[wasm_bindgen(method, js_name = popErrorScope)]
    fn pop_error_scope(this: &Device) -> Promise;
    #[wasm_bindgen(method, js_name = createShaderModule)]
    fn create_shader_module(this: &Device, descriptor: JsValue) -> JsValue;
    #[wasm_bindgen(method, js_name = createBindGroupLayout)]
    fn create_bind_group_layout(this: &Device, descriptor: JsValue) -> JsValue;
    #[wasm_bindgen(method, js_name = createPipelineLayout)]
    fn create_pipeline_layout(this: &Device, descriptor: JsValue) -> JsValue;
    #[wasm_bindgen(method, js_name = createComputePipelineAsync)]
    fn create_compute_pipeline_async(this: &Device, descriptor: JsValue) -> Promise;
}

impl Source {
    /// Starts to compile for a `GPUDevice`. Keep the future's value until wgpu has made its pipeline, with a layout of
    /// just [`Self::bindings`]. There is none in other browsers, which would compile twice, or for a faulty shader.
    pub fn compile_ahead(&self, device: &JsValue) -> impl Future<Output = Option<JsValue>> + use<> {
        let is_chromium = USER_AGENT.with(JsValue::as_string).is_some_and(|agent| agent.contains("Chrome/"));
        let started = is_chromium.then(|| self.start(device.unchecked_ref()));
        async {
            let [errors, pipeline] = started?;
            _ = errors.await;
            pipeline.await.ok()
        }
    }

    fn start(&self, device: &Device) -> [JsFuture; 2] {
        // A fault is reported when wgpu meets it.
        device.push_error_scope("validation");
        let entries: Array = (0..).zip(&self.bindings).map(|(index, &binding)| layout_entry(index, binding)).collect();
        let group = device.create_bind_group_layout(object([("entries", entries.into())]));
        let layout = device.create_pipeline_layout(object([("bindGroupLayouts", Array::of1(&group).into())]));
        let module = device.create_shader_module(object([("code", self.text.as_str().into())]));
        let compute = object([("module", module), ("entryPoint", "main".into())]);
        let pipeline = device.create_compute_pipeline_async(object([("layout", layout), ("compute", compute)]));
        [device.pop_error_scope(), pipeline].map(JsFuture::from)
    }
}

fn layout_entry(index: u32, binding: Binding) -> JsValue {
    let kind = match binding {
        Binding::Uniform => "uniform",
        Binding::Read => "read-only-storage",
        Binding::ReadWrite => "storage",
    };
    let buffer = object([("type", kind.into())]);
    object([("binding", index.into()), ("visibility", COMPUTE_STAGE.into()), ("buffer", buffer)])
}

fn object<const N: usize>(fields: [(&str, JsValue); N]) -> JsValue {
    let object = Object::new();
    for (name, value) in fields {
        Reflect::set(&object, &name.into(), &value).expect("a new object takes any field");
    }
    object.into()
}
