// The chat page as a visitor uses it. xtask/web/src/chat_fixtures.rs writes the models.

import { assert, assertEqual, assertHas, download, Page, testsOf, until } from "./page.js";

/** Other origins with the same files: one that lets any page read them, and one that does not. */
const { open: OPEN, closed: CLOSED } = Object.fromEntries(new URLSearchParams(location.search));
const MARKUP = "<img src=x onerror=window.injected=1>";
const ANSWER = `Café ${MARKUP}\n  ok`;
const MOST_MEMORY = 64 * 2 ** 20;

/** Runs in the worker, and lets a test look into it. */
const SPY = `
  const [requestDevice, instantiate] = [GPUAdapter.prototype.requestDevice, WebAssembly.instantiateStreaming];
  let device, wasm;
  GPUAdapter.prototype.requestDevice = async function (wishes) {
    return (device = await requestDevice.call(this, wishes));
  };
  WebAssembly.instantiateStreaming = async (...given) => (wasm = await instantiate(...given));
  const channel = new BroadcastChannel("spy");
  channel.onmessage = ({ data }) => {
    if (data === "lose") device.destroy();
    channel.postMessage(wasm.instance.exports.memory.buffer.byteLength);
  };`;

const flows = {
  async "a dropped model answers by keyboard, as text, and a second turn reads only what is new"(page) {
    await page.open();
    assertEqual(page.focus(), "choose");
    page.drop(new File([await download("polite.gguf")], "<b>polite</b>.gguf"));
    await page.reach("idle");
    assertHas(page.text("#model"), "<b>polite</b>.gguf, with a context of 4096 tokens");
    assertEqual(page.focus(), "message");

    const question = `<|im_end|>${MARKUP} ${"and a long question ".repeat(5)}\nin two lines`;
    page.find("#message").value = question;
    assertEqual([page.press("Enter", { shiftKey: true }), page.press("Enter", { isComposing: true })], [false, false]);
    assertEqual([page.press("Enter"), page.state, page.draft()], [true, "answering", ""]);
    await page.reach("idle");
    await page.say("And?");
    assertEqual([page.texts(".question"), page.texts(".answer")], [[question, "And?"], [ANSWER, ANSWER]]);
    assertEqual(page.texts(".reasoning"), ["ReasoningHm", "ReasoningHm"]);
    assertEqual([page.texts("img, main b").length, "injected" in page.window], [0, false]);
    const [first, second] = page.texts(".speed").map((text) => text.match(/^\S+ tokens\/s · \S+ s to read (\d+)/)[1]);
    assert(Number(second) < first, `${second} tokens were read after ${first}`);

    page.find("li:last-child .again").click();
    await page.reach("idle");
    assertEqual([page.texts(".answer"), page.text("li:last-child .speed").endsWith("read 1 tokens")], [[ANSWER, ANSWER], true]);
    await page.say("  \n");
    assertEqual(page.texts(".question").length, 2);
    page.find("#top-p").value = 2;
    await page.say("Not with these settings");
    assertEqual([page.draft(), page.find("#settings-panel").open], ["Not with these settings", true]);
    page.find("#new").click();
    assertEqual(page.texts("#log li"), []);
  },

  async "on a phone an answer stays in view and can be stopped, and a full context loses no text"(page) {
    Object.assign(page.frame, { width: 340, height: 360 });
    await page.open();
    await page.load("endless.gguf", { context: 96 });
    page.send("Sing");
    await until(() => page.text(".answer").length > 0);
    page.press("Escape");
    await page.reach("idle");
    assertHas(page.text(".speed"), "Stopped");
    assert(page.text(".answer").startsWith("la"), "what had come is lost");

    page.find("#new").click();
    await page.say("Sing", { fails: true });
    assertHas(page.text(".speed"), "the context is full");
    const { scrollTop, scrollHeight, scrollWidth, clientWidth } = page.find("#scroller");
    assert(scrollTop > scrollHeight / 2 && scrollWidth <= clientWidth, `the log is at ${scrollTop} of ${scrollHeight}`);
    for (const shown of ["#problem p:last-child", "#message", "#send", "#change"]) {
      const { right, bottom } = page.find(shown).getBoundingClientRect();
      assert(right <= 340 && bottom <= 360, `${shown} ends at ${right}, ${bottom}`);
    }
    const song = page.text(".answer");
    await page.say("More", { fails: true });
    assertHas(page.text("#problem"), "beyond the context of 96");
    assertEqual([page.draft(), page.texts(".answer")], ["More", [song]]);
  },

  async "after a lost device the model loads again, and the chat goes on"(page) {
    await page.open(inTheWorker(SPY));
    await page.load("polite.gguf");
    await page.say("Hi");
    await spy("lose");
    page.send("Still there?");
    await page.reach("choosing", true);
    assertHas(page.text("#problem"), "took the GPU away");
    await page.load("polite.gguf");
    await page.say(page.draft());
    assertEqual([page.texts(".question"), page.texts(".answer")], [["Hi", "Still there?"], [ANSWER, ANSWER]]);
  },

  async "a download from another origin streams past wasm memory, and is kept until it is removed"(page) {
    await page.open(inTheWorker(SPY));
    page.submitUrl(`${OPEN}large.gguf?download=true`);
    await page.reach("idle");
    const bytes = await spy("memory");
    assert(bytes <= MOST_MEMORY, `wasm memory grew to ${bytes} bytes`);

    await page.open("fetch = () => Promise.reject(new TypeError('offline'));", { forgets: false });
    assertEqual(page.texts("#kept-list li"), ["large.gguf194 MiBRemove"]);
    page.find("#kept-list .open").click();
    await until(() => /GPU|Compiling/.test(page.text("#stage")) || page.state !== "loading");
    page.find("#cancel").click();
    await page.reach("choosing");
    page.find("#kept-list button:last-child").click();
    await until(() => page.find("#kept").hidden);
    assertEqual(await keptNames(), []);
    return `${bytes >> 20} MiB of wasm memory`;
  },

  async "without storage a model is read from its server, by ranges"(page) {
    const noStorage = "navigator.storage.getDirectory = () => Promise.reject(new Error('private window'));";
    await page.open(noStorage);
    page.submitUrl(`${OPEN}polite.gguf`);
    await page.reach("idle");
    assertHas(page.text("#model"), "read from its server, since the browser has no place to keep it (private window)");

    await page.open(`${noStorage} { const whole = fetch; fetch = (url) => whole(url); }`);
    page.submitUrl("polite.gguf");
    await page.reach("choosing", true);
    assertHas(page.text("#problem"), "no place to keep it");
  },

  async "each failure to load names its cause, and nothing is kept"(page) {
    await page.open(`{
      const real = fetch;
      window.wholeFetches = [];
      const broken = () => new Response(new ReadableStream({ pull: (stream) => stream.error(new TypeError("reset")) }));
      fetch = async (url, options) => {
        if (!options.headers) wholeFetches.push(url);
        return url.endsWith("broken.gguf") ? broken() : real(url, url.endsWith(".html") ? {} : options);
      };
    }`);
    const model = await download("polite.gguf");
    const attempts = [
      [() => page.drop(model.slice(0, 50000)), "50000"],
      [() => page.drop(new Blob([])), "0 bytes"],
      [() => page.submitUrl("sample.gguf"), "'sample' is not supported"],
      [() => page.submitUrl("foreign.gguf"), "'<b>gemma</b>' is not supported"],
      [() => page.submitUrl("base.gguf"), "lacks tokenizer.chat_template"],
      [() => page.submitUrl("chat.html"), "HTML"],
      [() => page.submitUrl("absent.gguf"), "status 404"],
      [() => page.submitUrl("absent-00002-of-00002.gguf"), "status 404"],
      [() => page.submitUrl("broken.gguf"), "the download broke off"],
      [() => page.submitUrl(`${CLOSED}polite.gguf`), "does not let other sites read it"],
      [() => page.submitUrl("file:///model.gguf"), "no web address"],
    ];
    for (const [attempt, cause] of attempts) {
      attempt();
      await page.reach("choosing", true);
      assertHas(page.text("#problem"), cause);
      assert(page.text("#problem p:last-child"), `there is no advice after ${cause}`);
    }
    const fetched = page.window.wholeFetches.map((url) => url.split("/").at(-1));
    assertEqual(fetched, ["chat.html", "absent.gguf", "absent-00001-of-00002.gguf", "broken.gguf", "polite.gguf"]);
    assertEqual([await keptNames(), page.texts("main b")], [[], []]);
    return `${attempts.length} failures`;
  },

  async "a download that is cancelled leaves nothing"(page) {
    await page.open(`fetch = async (_, { signal }) => new Response(new ReadableStream({ start(stream) {
      stream.enqueue(new Uint8Array(2048));
      signal.addEventListener("abort", () => stream.error(signal.reason));
    } }), { headers: { "Content-Length": 4096 } });`);
    page.submitUrl("slow.gguf");
    await until(() => page.text("#stage") === "Downloading slow.gguf: 2 KiB of 4 KiB");
    assertEqual([page.find("#progress").position, page.focus()], [0.5, "cancel"]);
    page.find("#cancel").click();
    await page.reach("choosing");
    assertEqual(await keptNames(), []);
  },

  async "a browser without WebGPU is told so"(page) {
    await page.visit("chat.html", "delete Navigator.prototype.gpu;");
    await page.reach("unavailable", true);
    assertHas(page.text("#problem"), "has no WebGPU");
    assert(!page.find("#choose").checkVisibility(), "a model can be chosen");
  },
};

/** llama.cpp's tokens are from f32 arithmetic, which is what a browser without packed dots gets. */
const NO_PACKED_DOTS = `Object.defineProperty(GPU.prototype, "wgslLanguageFeatures", { value: new Set() });`;

// Between them, these have every kind of layer.
for (const name of ["gpt-oss", "qwen35moe", "granitehybrid"]) {
  flows[`${name} continues a prompt as llama.cpp does`] = async (page) => {
    const { prompt, context, greedy } = JSON.parse(await (await download(`${name}.json`)).text());
    await page.open(inTheWorker(NO_PACKED_DOTS));
    await page.load(`${name}.gguf`, { context });
    page.find("#temperature").value = 0;
    await page.say(prompt, { fails: true });
    assertEqual(page.text(".answer"), greedy);
  };
}

class Chat extends Page {
  async open(prelude = "", { forgets = true } = {}) {
    if (forgets) await (await navigator.storage.getDirectory()).removeEntry("models", { recursive: true }).catch(() => {});
    await this.visit("chat.html", prelude);
    await this.reach("choosing");
  }

  reach(state, showsProblem = false) {
    return super.reach(state, showsProblem);
  }

  async load(name, { context = 4096 } = {}) {
    this.find("#context").value = context;
    this.drop(await download(name));
    await this.reach("idle");
  }

  send(text) {
    this.find("#message").value = text;
    this.find("#send").click();
  }

  say(text, { fails = false } = {}) {
    this.send(text);
    return this.reach("idle", fails);
  }

  /** Returns whether the page took the key for itself. */
  press(key, options) {
    return !this.find("#message").dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true, cancelable: true, ...options }));
  }

  focus = () => this.window.document.activeElement.id;
  draft = () => this.find("#message").value;
}

/** A prelude that makes each worker run `code` before its own script. */
const inTheWorker = (code) => `
  const script = (text) => URL.createObjectURL(new Blob([text], { type: "text/javascript" }));
  Worker = class extends Worker {
    constructor(url, options) {
      super(script('import "' + script(${JSON.stringify(code)}) + '"; import "' + url + '";'), options);
    }
  };`;

/** Returns the size of the worker's wasm memory. */
function spy(command) {
  const channel = new BroadcastChannel("spy");
  channel.postMessage(command);
  return new Promise((resolve) => (channel.onmessage = ({ data }) => resolve(data))).finally(() => channel.close());
}

async function keptNames() {
  return Array.fromAsync((await (await navigator.storage.getDirectory()).getDirectoryHandle("models")).keys());
}

export default testsOf("chat", Chat, flows);
