//! The tests of the library in a browser, which tests/run.js takes in turn: the named cases that it shares with the
//! native tests, and what only a browser can show. A test fails by panicking, or with an error of the library.

mod devices;
#[path = "../../../lutquant/tests/harness/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the native tests use the rest")]
mod harness;
mod late_errors;
mod shaders;

use wasm_bindgen::prelude::*;

use self::harness::cases::{List, NamedCase, Tier};

/// Every test, on each kind of device.
#[wasm_bindgen(js_name = libraryTests)]
pub fn library_tests() -> Vec<Test> {
    let mut tests = Vec::new();
    for mut list in [Tier::Full, Tier::Bare].map(List::new) {
        for add in [devices::add, shaders::add, List::add_all, late_errors::add] {
            add(&mut list);
        }
        tests.extend(list.cases.into_iter().map(Test));
    }
    tests
}

/// One test on one device.
#[wasm_bindgen]
pub struct Test(NamedCase);

#[wasm_bindgen]
impl Test {
    /// The device, and what is tested.
    #[wasm_bindgen(getter)]
    pub fn name(&self) -> String {
        self.0.name.clone()
    }

    /// Gives a note on what it found.
    pub async fn run(&self) -> Result<String, JsError> {
        let NamedCase { tier, needs_own_device, run, .. } = &self.0;
        let gpu = if *needs_own_device { devices::open(*tier).await } else { devices::shared(*tier).await };
        Ok(run(gpu.map_err(crate::to_js)?).await?)
    }
}
