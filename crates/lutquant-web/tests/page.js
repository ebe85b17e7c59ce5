// Drives one of the pages as a visitor would, in a frame.

/** A test for each of `flows`, which takes a fresh `Kind` of page and may return a note on what it saw. */
export const testsOf = (prefix, Kind, flows) => Object.entries(flows).map(([name, flow]) => ({
  name: `${prefix}: ${name}`,
  run() {
    const frame = document.body.appendChild(document.createElement("iframe"));
    return flow(new Kind(frame)).finally(() => frame.remove());
  },
}));

export class Page {
  constructor(frame) {
    this.frame = frame;
  }

  get window() {
    return this.frame.contentWindow;
  }

  get state() {
    return this.find("body")?.dataset.state;
  }

  /** `prelude` runs before the page's own scripts. */
  async visit(name, prelude) {
    const html = await (await download(name)).text();
    this.find("body")?.remove();
    this.frame.srcdoc = html.replace("<head>", () => `<head><script>${prelude}</script>`);
  }

  /** Waits until the page is no longer busy, and checks the state that it ends in. */
  async reach(expected, showsProblem) {
    await until(() => ![undefined, "starting", "running", "loading", "answering"].includes(this.state));
    const isExpected = this.state === expected && this.find("#problem").checkVisibility() === showsProblem;
    assert(isExpected, `the page is ${this.state}, and should be ${expected}: ${this.text("#problem")}`);
  }

  drop(...blobs) {
    const options = { dataTransfer: transferOf(blobs), bubbles: true, cancelable: true };
    this.find("#drop").dispatchEvent(new DragEvent("drop", options));
  }

  submitUrl(url) {
    this.find("#url").value = url;
    this.find("#by-url").requestSubmit();
  }

  find = (selector) => this.window.document.querySelector(selector);
  text = (selector) => this.find(selector).textContent;
  texts = (selector) => [...this.window.document.querySelectorAll(selector)].map((found) => found.textContent);
}

export function transferOf(blobs) {
  const transfer = new DataTransfer();
  for (const blob of blobs) transfer.items.add(new File([blob], blob.name ?? "model.gguf"));
  return transfer;
}

export const download = async (name) => (await fetch(name)).blob();

export async function until(condition) {
  while (!condition()) await new Promise((resolve) => setTimeout(resolve, 20));
}

export function assert(holds, message) {
  if (!holds) throw new Error(message);
}

export function assertEqual(...pair) {
  const [actual, expected] = pair.map((value) => JSON.stringify(value));
  assert(actual === expected, `found ${actual}, not ${expected}`);
}

export function assertHas(text, part) {
  assert(text.includes(part), `"${text}" lacks "${part}"`);
}
