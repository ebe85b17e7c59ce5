// Runs one model, off the page's thread. chat-engine.js sends it one call at a time, and ends it to free the model.

import init, { Opened } from "./lutquant_web_chat.js";

const ready = init();
let opened, loaded, stop;

const calls = {
  async open(files) {
    opened?.free();
    opened = null;
    opened = await Opened.open(files.map((file) => (file instanceof Blob ? fromBlob(file) : fromServer(file))));
  },

  async load(context) {
    loaded = await opened.load(context, (done, total) => tell("progress", { done, total }));
    return loaded.context();
  },

  logits: (tokens) => loaded.logits(tokens),

  answer(request) {
    const listener = {
      started: (freshTokens) => tell("started", { freshTokens }),
      wrote: (section, text, tokens) => tell("wrote", { section, text, tokens }),
    };
    return loaded.answer(request, listener, new Promise((resolve) => (stop = resolve)));
  },
};

onmessage = async ({ data: { call, argument } }) => {
  try {
    await ready;
    if (call === "stop") stop?.();
    else tell("done", { value: await calls[call](argument) });
  } catch ({ kind = "crashed", message }) {
    tell("failed", { kind, message });
  }
};

/** The time is taken here, since a page in the background hears late. */
const tell = (event, data) => postMessage({ event, time: performance.now(), ...data });

const fromBlob = (blob) => ({ size: blob.size, read: (start, end) => blob.slice(start, end).arrayBuffer() });

const fromServer = ({ url, size }) => ({
  size,
  async read(start, end) {
    const response = await fetch(url, { headers: { Range: `bytes=${start}-${end - 1}` }, cache: "no-store" });
    if (response.status === 206) return response.arrayBuffer();
    response.body?.cancel();
    throw new Error(`the server answered a ranged request with status ${response.status}`);
  },
});
