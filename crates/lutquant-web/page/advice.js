// What to do about each kind of failure. src/failure.rs sorts errors into these kinds.

export const ADVICE = {
  unreadable: "This says nothing about your GPU. Make sure that the file is still there, then try again. " +
    "A file on a server can also be downloaded and dropped on this page.",
  invalid: "Choose a whole GGUF file, or all shards of a split model together. If you did, download it again.",
  damaged: "Some weights in the file are not numbers, which is no fault of your GPU. Download the file again.",
  wrong: "Your GPU gave a wrong answer, so a model would not run correctly on it. Update the browser and the " +
    "graphics driver. If it still fails, please report it, with the adapter's name and the failed row of the table.",
  refused: "The browser or the graphics driver refused some of the work. Update both, or try another browser.",
  memory: "There was not enough memory. Close other tabs and programs, or try a smaller model.",
  lost: "The browser took the GPU away from this page, as it does after a driver reset or when memory is short. " +
    "Run the check again: the page will reconnect.",
  nothingRan: "The file holds no matrix that this page can run, so it says nothing about your GPU. " +
    "The table gives the reason for each tensor. Try another file, or the sample.",
  crashed: "This is a fault in the page or the browser, not in your file. Reload the page to try again.",
};
