// Fetches models, and keeps them in the origin's private file system, whose files can be read by ranges.

import { failure } from "./chat-advice.js";

const SHARD = /-\d{5}-of-(\d{5})\.gguf$/;

/** The addresses of all files of the model that `text` names. */
export function addressesOf(text) {
  const url = URL.canParse(text, document.baseURI) && new URL(text, document.baseURI);
  if (!["http:", "https:"].includes(url.protocol)) throw failure("address", "that is no web address");
  if (url.search === "?download=true") url.search = "";
  url.hash = "";
  const count = url.pathname.match(SHARD)?.[1];
  return Array.from({ length: Number(count) || 1 }, (_, index) => {
    url.pathname = url.pathname.replace(SHARD, `-${String(index + 1).padStart(5, "0")}-of-${count}.gguf`);
    return url.href;
  });
}

/** The `url` and `size` of a file whose server sends it by ranges, or else null. */
export async function probe(url, signal) {
  const response = await fetch(url, { headers: { Range: "bytes=0-0" }, cache: "no-store", signal }).catch(() => null);
  response?.body?.cancel();
  const size = response?.status === 206 && Number(response.headers.get("Content-Range")?.split("/")[1]);
  return size ? { url, size } : null;
}

/** Returns the kept `File`. `onProgress` takes the bytes that have come, and their total or 0. */
export async function download(url, signal, onProgress) {
  const response = await request(url, signal);
  const total = Number(response.headers.get("Content-Length"));
  const reader = response.body.getReader();
  let writer, done = 0;
  try {
    const handle = await (await folder()).getFileHandle(nameOf(url), { create: true });
    // The file stays empty until this is closed, so half a download is never taken for a whole one.
    writer = await handle.createWritable();
    for (let chunk; !(chunk = await readFrom(reader)).done; ) {
      await writer.write(chunk.value);
      onProgress((done += chunk.value.length), total);
    }
    await writer.close();
    return await handle.getFile();
  } catch (error) {
    await Promise.allSettled([reader.cancel(), writer?.abort()]);
    await forget(url);
    throw error.kind ? error : failure("storage", `the browser has no place to keep it (${error.message})`);
  }
}

/** The `File` of each kept address. A browser without storage, as in some private windows, has none. */
export async function kept() {
  const files = new Map();
  for await (const [name, handle] of await folder().catch(() => [])) {
    const file = await handle.getFile().catch(() => null);
    if (file?.size > 0) files.set(decodeURIComponent(name), file);
  }
  return files;
}

export const forget = (url) => folder().then((models) => models.removeEntry(nameOf(url))).catch(() => {});

const folder = async () => (await navigator.storage.getDirectory()).getDirectoryHandle("models", { create: true });

const nameOf = (url) => encodeURIComponent(url);

async function request(url, signal) {
  const response = await fetch(url, { cache: "no-store", signal }).catch(() => {
    // A page is not told which of the two it was.
    throw failure("unreachable", "its server cannot be reached, or does not let other sites read it (CORS)");
  });
  if (response.status !== 200) throw failure("unreachable", `the server answered with status ${response.status}`);
  return response;
}

const readFrom = (reader) => reader.read().catch(() => {
  throw failure("unreachable", "the download broke off");
});
