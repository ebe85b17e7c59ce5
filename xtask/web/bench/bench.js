// Times our matmuls, or one engine on the file that was picked. Both engines take text and give text, and every digit
// is one token.

import { keepGpuBusy } from "./clock.js";
import { engines } from "./engines.js";

const RUNS = 3;

/** Returns the adapter's name. A new browser finds none at first, and wllama would then use the CPU without a word. */
window.adapterName = async () => {
  for (let tries = 0; tries < 50; tries++) {
    const { info } = (await navigator.gpu.requestAdapter({ powerPreference: "high-performance" })) ?? {};
    if (info) return info.description || `${info.vendor} ${info.architecture}`.trim();
    await new Promise((resolve) => setTimeout(resolve, 200));
  }
  throw new Error("the browser offers no adapter");
};

/** Returns microseconds: until the first token, and for each token of the others. */
window.measure = async (name, { prompt, generated, isSoftware }) => {
  let turn = 0;
  // Each starts differently, so that no cache holds any of it.
  const digits = (length, first) => Array.from({ length }, (_, at) => (first + at * at) % 10).join("");
  const complete = (length, count, isSampled) => engine.complete(digits(length, turn++), count, isSampled);
  const median = async (tokens, run) => {
    await run();
    if (!isSoftware) await keepGpuBusy(300);
    const times = [];
    while (times.length < RUNS) times.push(await microseconds(run));
    return middle(times) / tokens;
  };

  let engine;
  const firstToken = await microseconds(async () => {
    engine = await engines[name](document.querySelector("input").files[0], 2 * prompt, isSoftware);
    await complete(prompt, 1);
  });
  await engine.check?.(prompt);
  return {
    firstToken,
    prompt: await median(prompt, () => complete(prompt, 1)),
    greedy: await median(generated, () => complete(1, generated)),
    sampled: await median(generated, () => complete(1, generated, true)),
  };
};

/** Returns the kernels and the microseconds of a matmul, for each number of columns. */
window.measureChain = async (format, columns, { isSoftware }) => {
  const wasm = await import("./lutquant_web.js");
  await wasm.default();
  const chain = await wasm.Chain.open(format, ...(isSoftware ? [512, 256, 1] : [14336, 4096, 12]));
  const results = [];
  for (const n of columns) {
    const [kernel, times] = [await chain.bind(n), []];
    if (!isSoftware) await keepGpuBusy(300);
    while (times.length < RUNS) times.push(await chain.time(isSoftware ? 4 : n <= 8 ? 480 : 48));
    results.push([kernel, middle(times)]);
  }
  chain.close();
  return results;
};

const middle = (times) => times.sort((a, b) => a - b)[times.length >> 1];

async function microseconds(run) {
  const start = performance.now();
  await run();
  return 1000 * (performance.now() - start);
}
