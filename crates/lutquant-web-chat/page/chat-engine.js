// The page's side of chat-worker.js.

import { failure } from "./chat-advice.js";

/** One model, in a worker of its own. Await each call before the next. */
export class Engine {
  #worker = new Worker(new URL("chat-worker.js", import.meta.url), { type: "module" });
  #pending;
  /** Why it no longer answers. */
  #ending;

  constructor() {
    this.#worker.onmessage = ({ data }) => {
      if (data.event === "done") this.#pending.resolve(data.value);
      else if (data.event === "failed") this.#pending.reject(failure(data.kind, data.message));
      else this.#pending.listener[data.event](data);
    };
    this.#worker.onerror = (event) => {
      event.preventDefault();
      this.end(failure("crashed", event.message ?? "the page's scripts could not be fetched"));
    };
  }

  /** Reads the header of `files`, which are blobs, or the `url` and `size` of files that a server sends by ranges. */
  open = (files) => this.#call("open", files);

  /** Returns the context that the model got. `listener` has `progress`. */
  load = (context, listener) => this.#call("load", context, listener);

  /** Returns "finished", "stopped" or "full". `listener` has `started` and `wrote`. */
  answer = (request, listener) => this.#call("answer", request, listener);

  logits = (tokens) => this.#call("logits", tokens);

  stop = () => this.#worker.postMessage({ call: "stop" });

  /** Frees the model, and rejects the call that is under way with `reason`. */
  end(reason) {
    this.#worker.terminate();
    this.#worker.onmessage = null;
    this.#ending ??= reason;
    this.#pending?.reject(this.#ending);
  }

  #call(call, argument, listener) {
    if (this.#ending) return Promise.reject(this.#ending);
    this.#worker.postMessage({ call, argument });
    return new Promise((resolve, reject) => (this.#pending = { resolve, reject, listener }));
  }
}
