// Times one engine on the file that was picked. Both take text and give text, and every digit is one token.

import { keepGpuBusy } from "./clock.js";
import { engines } from "./engines.js";

const RUNS = 3;

/** Returns the adapter's name. A new browser finds none at first, and wllama would then use the CPU without a word. */
window.adapterName = async () => {
  for (let tries = 0; tries < 50; tries++) {
    const { info } = (await navigator.gpu.requestAdapter({ powerPreference: "high-performance" })) ?? {};
    if (info) return info.description || `${info.vendor} ${info.architecture}`;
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
    return times.sort((a, b) => a - b)[RUNS >> 1] / tokens;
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

async function microseconds(run) {
  const start = performance.now();
  await run();
  return 1000 * (performance.now() - start);
}
