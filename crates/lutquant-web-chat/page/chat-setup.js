// Takes a model from a drop, the picker, an address or the kept downloads, and brings it to the GPU.

import { addressesOf, download, forget, kept, probe } from "./chat-downloads.js";
import { Engine } from "./chat-engine.js";
import { fileNameOf, setState, showKept, showProblem, showProgress, state } from "./chat-view.js";
import { byId, size } from "./dom.js";

/** A download that fails in one of these ways would only do so again. */
const USELESS = ["invalid", "unsupported"];

/** Calls `onLoaded` with each model's engine, title and context, and `onLeave` before another is loaded. */
export function offerModels({ onLoaded, onLeave }) {
  let loading;
  const load = async (title, open) => {
    if (state() !== "choosing" && state() !== "idle") return;
    if (!byId("context").reportValidity()) return;
    onLeave();
    const engine = new Engine();
    const { signal } = (loading = new AbortController());
    signal.onabort = () => engine.end(signal.reason);
    setState("loading");
    showProgress(`Opening ${title}…`);
    try {
      const note = await open(engine, signal);
      const context = await engine.load(byId("context").valueAsNumber, { progress: showUpload });
      onLoaded({ engine, title, context, note });
    } catch (error) {
      engine.end(error);
      setState("choosing");
      if (!signal.aborted) showProblem(`Cannot load ${title}`, error);
    }
    listKept();
  };
  const loadFiles = (files) => {
    if (files.length > 0) load(files.map((file) => file.name).join(", "), (engine) => engine.open(files));
  };
  const loadAddress = (text) => load(fileNameOf(text), (engine, signal) => openAddress(text, engine, signal));
  const listKept = async () => showKept(await kept(), {
    onOpen: loadAddress,
    onRemove: (url) => forget(url).then(listKept),
  });

  byId("choose").onclick = () => byId("picker").click();
  byId("picker").onchange = ({ target }) => {
    loadFiles([...target.files]);
    // The same file can then be chosen again.
    target.value = "";
  };
  addEventListener("drop", ({ dataTransfer }) => loadFiles([...dataTransfer.files]));
  byId("by-url").onsubmit = (event) => {
    event.preventDefault();
    loadAddress(byId("url").value.trim());
  };
  byId("cancel").onclick = () => loading.abort();
  return listKept();
}

/** Returns a note for the visitor, if there is one. */
async function openAddress(text, engine, signal) {
  const [urls, files] = [addressesOf(text), await kept()];
  const missing = urls.filter((url) => !files.has(url));
  const ranged = await Promise.all(urls.map((url) => files.get(url) ?? probe(url, signal)));
  const hasHeader = missing.length > 0 && ranged.every(Boolean);
  try {
    // A model that cannot run is then refused before gigabytes have come.
    if (hasHeader) await engine.open(ranged);
    for (const url of missing) {
      files.set(url, await download(url, signal, (done, total) => {
        showProgress(`Downloading ${fileNameOf(url)}: ${size(done)}${total ? ` of ${size(total)}` : ""}`, done / total);
      }));
    }
    await engine.open(urls.map((url) => files.get(url)));
  } catch (error) {
    if (error.kind === "storage" && hasHeader) return `It is read from its server, since ${error.message}.`;
    if (USELESS.includes(error.kind)) await Promise.all(urls.map(forget));
    throw error;
  }
}

function showUpload({ done, total }) {
  if (done < total) showProgress(`Sending it to the GPU: ${size(done)} of ${size(total)}`, done / total);
  else showProgress("Compiling its kernels…");
}
