// Each loads a file, and gives `complete(prompt, count, isSampled)`, which fails unless it did all of that work.

const SAMPLING = { temperature: 0.7, topK: 40, topP: 0.95, minP: 0.05, seed: 1 };
/** As in the native benchmark: the two paths round differently in each of some hundred matmuls. */
const PATHS_BOUND = 1e-2;

export const engines = {
  /** As the chat page runs it. */
  async lutquant(file, context) {
    const engine = new (await import("./chat-engine.js")).Engine();
    await engine.open([file]);
    await engine.load(context, { progress() {} });
    return {
      async complete(question, limit, isSampled) {
        const counts = [];
        const listener = { started: (event) => (counts[0] = event.freshTokens), wrote: (event) => (counts[1] = event.tokens) };
        await engine.answer({ question, earlier: [], limit, ...SAMPLING, ...(isSampled || { temperature: 0 }) }, listener);
        ensureCounts(counts, [question.length, limit]);
      },

      /** The second call finds all but the last token in the cache, so it runs the kernels for one token. */
      async check(length) {
        const tokens = Uint32Array.from({ length }, (_, at) => 65 + ((at * at) % 26));
        const [inBatch, alone] = [await engine.logits(tokens), await engine.logits(tokens)];
        const squares = (values) => values.reduce((sum, value) => sum + value * value, 0);
        const error = squares(alone.map((logit, at) => logit - inBatch[at])) / squares(inBatch);
        if (!(error < PATHS_BOUND)) throw new Error(`a prompt's kernels and a token's differ by ${error}`);
      },
    };
  },

  async wllama(file, context, isSoftware) {
    let isOnGpu = false;
    const note = (...parts) => (isOnGpu ||= /WebGPU.* model buffer size/.test(parts.join(" ")));
    const { Wllama } = await import("./wllama.js");
    const engine = new Wllama({ default: "wllama.wasm" }, { logger: { debug: note, log: note, warn: note, error: note } });
    // Its build for older browsers would come from the internet.
    engine.setCompat(null);
    await engine.loadModel([file], { n_ctx: context, n_gpu_layers: 999 });
    if (!isOnGpu && !isSoftware) throw new Error("wllama has fallen back to the CPU");
    const { temperature, topK: top_k, topP: top_p, minP: min_p, seed } = SAMPLING;
    return {
      async complete(prompt, count, isSampled) {
        const sampling = isSampled ? { temperature, top_k, top_p, min_p, seed } : { temperature: 0 };
        const request = { prompt, max_tokens: count, ignore_eos: true, cache_prompt: false, ...sampling };
        const { timings, usage } = await engine.createCompletion(request);
        ensureCounts([timings.prompt_n, usage.completion_tokens], [prompt.length, count]);
      },
    };
  },
};

function ensureCounts(actual, expected) {
  if (`${actual}` !== `${expected}`) throw new Error(`it read and wrote ${actual} tokens, not ${expected}`);
}
