// What `cargo xtask web --test` calls through WebDriver. It loads the page afresh after a failure.

// Panics and the device's uncaptured errors come this way, and fail the test that is running or else the next.
const trouble = new Promise((_, reject) => {
  addEventListener("error", (event) => reject(new Error(event.message)));
  addEventListener("unhandledrejection", (event) => reject(event.reason));
});

const tests = Promise.all([import("./lutquant_web.js"), import("./flows.js")]).then(async ([wasm, { pageTests }]) => {
  await wasm.default();
  return [...pageTests, ...wasm.libraryTests()];
});

window.testNames = () => Promise.race([trouble, tests.then((all) => all.map((test) => test.name))]);

window.runTest = (index) => Promise.race([trouble, tests.then((all) => all[index].run())]).then(
  (note) => ({ passed: note ?? "" }),
  (error) => ({ failed: error?.message ?? String(error) }),
);
