// What `cargo xtask web --test` calls through WebDriver. It loads the page afresh after a failure.

// Panics and the device's uncaptured errors come this way, and fail the test that is running or else the next.
const trouble = new Promise((_, reject) => {
  addEventListener("error", (event) => reject(new Error(event.message)));
  addEventListener("unhandledrejection", (event) => reject(event.reason));
});

const modules = ["./lutquant_web.js", "./conversation.js", "./checker.js"].map((name) => import(name));
const tests = Promise.all(modules).then(async ([wasm, ...pages]) => {
  await wasm.default();
  return [...pages.flatMap((page) => page.default), ...wasm.libraryTests()];
});

window.testNames = () => Promise.race([trouble, tests.then((all) => all.map((test) => test.name))]);

window.runTest = (index) => Promise.race([trouble, tests.then((all) => all[index].run())]).then(
  (note) => ({ passed: note ?? "" }),
  (error) => ({ failed: error?.message ?? String(error) }),
);
