// Runs the tests that `cargo xtask web --test` hands this browser, and posts each outcome.

const part = Number(new URLSearchParams(location.search).get("part"));
const post = (event, data) => fetch("report", { method: "POST", body: JSON.stringify({ part, event, ...data }) });

// Panics and the device's uncaptured errors come this way, and fail the test that is running or else the next.
let trouble = Promise.withResolvers();
const interrupt = (reason) => trouble.resolve({ reason });
addEventListener("error", (event) => interrupt(event.message));
addEventListener("unhandledrejection", (event) => interrupt(String(event.reason)));

try {
  const [{ default: init, libraryTests }, { pageTests }] =
    await Promise.all([import("./lutquant_web.js"), import("./flows.js")]);
  await init();
  const filter = await (await fetch("filter.txt")).text();
  const tests = [...pageTests, ...libraryTests()].filter((test) => test.name.includes(filter));
  const take = async () => tests[await (await post("idle")).json()];
  for (let test = await take(); test; test = await take()) {
    await post("started", { name: test.name });
    const outcome = test.run().then((note) => ({ note }), (error) => ({ reason: error.message }));
    const { note = "", reason } = await Promise.race([trouble.promise, outcome]);
    if (reason !== undefined) trouble = Promise.withResolvers();
    await (reason === undefined ? post("passed", { note }) : post("failed", { reason }));
  }
} catch (error) {
  await post("failed", { reason: String(error) });
}
await post("finished");
