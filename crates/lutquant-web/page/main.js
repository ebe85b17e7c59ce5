// Opens the GPU, and takes a model from a drop, the picker, the sample or a URL.

import { ADVICE } from "./advice.js";
import { byId, findAdapter, takeDrops } from "./dom.js";
import { Report, showAdapter, showProblem } from "./view.js";

/** Aborts the check that is under way. */
let running = null;
let gpu = await openGpu().catch((error) => {
  byId("adapter").textContent = "None";
  showProblem(error.message, { state: "unavailable" });
});

takeDrops();
addEventListener("drop", ({ dataTransfer }) => checkFiles([...dataTransfer.files]));

if (gpu) {
  addEventListener("error", (event) => {
    running?.abort();
    showProblem(`The page has stopped: ${event.message}`, { advice: ADVICE.crashed });
  });
  byId("choose").onclick = () => byId("picker").click();
  byId("picker").onchange = ({ target }) => {
    checkFiles([...target.files]);
    // The same file can then be chosen again.
    target.value = "";
  };
  byId("sample").onclick = () => check("The built-in sample", async () => [await fetchSample()]);
  byId("by-url").onsubmit = (event) => {
    event.preventDefault();
    checkUrl(byId("url").value);
  };
  byId("stop").onclick = () => {
    running?.abort();
    byId("summary").textContent = "Stopped.";
    document.body.dataset.state = "stopped";
  };
  byId("controls").disabled = false;
  document.body.dataset.state = "ready";
  const url = new URLSearchParams(location.search).get("url");
  if (url) checkUrl(url);
}

async function openGpu() {
  // wgpu passes on only the adapter's description, which Chromium leaves empty.
  const adapter = await findAdapter();
  const { default: init, Demo } = await import("./lutquant_web.js");
  await init();
  const demo = await Demo.open();
  const device = demo.device();
  showAdapter(adapter.info, device);
  return { demo, device };
}

function checkFiles(files) {
  if (gpu && files.length > 0) check(files.map((file) => file.name).join(", "), () => files);
}

function checkUrl(text) {
  check(text, () => {
    const url = new URL(text, document.baseURI);
    if (url.origin !== origin) throw new Error(`only files on ${origin} can be read; download others and drop them`);
    return [url.href];
  });
}

/** It is small, and fetching it whole works on servers without ranges too. */
async function fetchSample() {
  try {
    const response = await fetch("sample.gguf");
    if (!response.ok) throw new Error(`the server answered with status ${response.status}`);
    return await response.blob();
  } catch ({ message }) {
    throw Object.assign(new Error(`the file could not be read: ${message}`), { kind: "unreadable" });
  }
}

async function check(title, findFiles) {
  running?.abort();
  const { signal } = (running = new AbortController());
  const report = new Report(title, gpu.device);
  try {
    if (!(await gpu.demo.isAlive())) gpu = await openGpu();
    await gpu.demo.check(await findFiles(), (event, data) => {
      signal.throwIfAborted();
      report[event](data);
    });
  } catch (error) {
    if (!signal.aborted) report.fail({ kind: error.kind, cause: error.message });
  }
}
