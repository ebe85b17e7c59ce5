// What to do about each kind of failure. src/failure.rs sorts the library's errors into these kinds.

export const failure = (kind, message) => Object.assign(new Error(message), { kind });

export const ADVICE = {
  address: "Give the address of a GGUF file, as in https://huggingface.co/OWNER/MODEL/resolve/main/FILE.gguf.",
  unreachable: "Check the address and your connection. If they are right, download the file and choose it here.",
  unreadable: "Make sure that the file is still there, then try again.",
  storage: "Remove a kept model or free some disk space, or download the file and choose it here.",
  invalid: "Choose a whole GGUF file of a chat model, or all shards of a split one together.",
  unsupported: "The file may be sound, but this page cannot run it. Try another model.",
  damaged: "This is no fault of your GPU. Remove the file, and download it again.",
  template: "Some models take no system message. Clear it under Settings, or start a new chat.",
  full: "Start a new chat, or choose Change model and load it with a longer context, which keeps this chat.",
  memory: "Choose a shorter context or a smaller model, or close other tabs and programs.",
  setting: "Correct it under Settings.",
  lost: "The browser took the GPU away from this page, as it does after a driver reset or when memory is short. " +
    "Load the model again: the chat is kept.",
  refused: "The browser or the graphics driver refused some of the work. Update both, or try another browser.",
  crashed: "This is a fault in the page or the browser. Load the model again: the chat is kept.",
};
