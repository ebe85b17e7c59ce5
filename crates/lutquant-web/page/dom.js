// What the checker and the chat both ask of the browser.

export const byId = (id) => document.getElementById(id);

/** Strings among the children become text nodes. */
export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** Throws an error that tells the visitor why there is none. */
export async function findAdapter() {
  if (!navigator.gpu) {
    throw new Error(isSecureContext
      ? "This browser has no WebGPU. Try a recent Chrome, Edge, Firefox or Safari."
      : "Browsers offer WebGPU only to pages from HTTPS or from localhost.");
  }
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) {
    throw new Error("This browser has WebGPU, but offers no adapter. Turn on hardware acceleration; " +
      "on Linux, Chromium may need --enable-unsafe-webgpu.");
  }
  return adapter;
}

/** Without this, the browser would leave the page to show a dropped file. Dragged text is left to it. */
export function takeDrops() {
  const take = (isOver) => (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", isOver);
  };
  addEventListener("dragover", take(true));
  addEventListener("dragleave", take(false));
  addEventListener("drop", take(false));
}

export const digits = (number) => number.toLocaleString("en", { maximumSignificantDigits: 3 });

export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${digits(bytes / 1024 ** power)} ${units[power]}`;
}
