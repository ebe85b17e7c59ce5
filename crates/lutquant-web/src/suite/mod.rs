//! The tests of the library in a browser, which tests/run.js takes in turn. Each gives a note on what it found.

mod devices;
mod drivers;
mod operands;
mod products;
mod rows;
mod shaders;
mod ssm;

use std::rc::Rc;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;
use lutquant::Context;
use wasm_bindgen::prelude::*;

use self::devices::Device;
use crate::to_js;

/// Every test, on each kind of device.
#[wasm_bindgen(js_name = libraryTests)]
pub fn library_tests() -> Vec<Test> {
    let mut tests = Vec::new();
    for device in [Device::Full, Device::Bare] {
        let mut list = List { device, tests: &mut tests };
        for add in [devices::add, shaders::add, products::add, rows::add, ssm::add, drivers::add] {
            add(&mut list);
        }
    }
    tests
}

/// One test on one device.
#[wasm_bindgen]
pub struct Test {
    name: String,
    device: Device,
    body: Rc<dyn Fn(Context) -> LocalBoxFuture<'static, Result<String>>>,
}

#[wasm_bindgen]
impl Test {
    /// The device, and what is tested.
    #[wasm_bindgen(getter)]
    pub fn name(&self) -> String {
        self.name.clone()
    }

    /// Gives the note, or throws.
    pub async fn run(&self) -> Result<String, JsError> {
        (self.body)(self.device.shared().await.map_err(to_js)?).await.map_err(to_js)
    }
}

struct List<'a> {
    device: Device,
    tests: &'a mut Vec<Test>,
}

impl List<'_> {
    fn add<F>(&mut self, name: impl AsRef<str>, body: impl Fn(Context) -> F + 'static)
    where
        F: Future<Output = Result<String>> + 'static,
    {
        let name = format!("{}: {}", self.device.name(), name.as_ref());
        self.tests.push(Test { name, device: self.device, body: Rc::new(move |gpu| Box::pin(body(gpu))) });
    }
}
