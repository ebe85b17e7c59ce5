// The checker as a visitor uses it.

import { assert, assertEqual, assertHas, download, Page, testsOf, transferOf, until } from "./page.js";

const MOST_MEMORY = 48 * 2 ** 20;

const flows = {
  async "the sample passes in every format, and each gets a bar"(page) {
    await page.open();
    assertHas(page.text("#adapter"), "software");
    page.find("#sample").click();
    await page.reach("done");
    assertHas(page.text("#summary"), "28 passed, 0 failed");
    assertEqual([page.texts("#formats .passed").length, page.texts("#chart li").length], [28, 28]);
    assertEqual(page.find("#progress").position, 1);
    assertHas(page.text("#speed-note"), "This adapter is software");
    for (const detail of page.texts("#chart small")) {
      const [, ...times] = detail.replaceAll(",", "").match(/^(\S+) µs \((\S+) to (\S+)\) \S+ GB\/s \S+ kernel$/);
      const [median, least, most] = times.map(Number);
      assert(0 < least && least <= median && median <= most, `the times are out of order: ${detail}`);
    }
    return page.text("#summary");
  },

  async "a tensor beyond 4 GiB is read by ranges, in little memory, and the next check has a figure of its own"(page) {
    await page.open();
    page.submitUrl("sparse.gguf");
    await page.reach("done");
    assertEqual(page.texts("#rows td:nth-child(4)"), ["5 GiB", "128 MiB"]);
    assertEqual(page.statuses(), ["skipped", "passed"]);
    const [bytes, summary] = [page.peakBytes(), page.text("#summary")];
    assert(bytes > 0 && bytes <= MOST_MEMORY, `${bytes} bytes were in use`);
    page.submitUrl("vector.gguf");
    await page.reach("done");
    assert(page.peakBytes() < bytes / 2, `a tiny file took ${page.peakBytes()} bytes`);
    return summary;
  },

  async "names stay text, and a damaged tensor fails alone"(page) {
    await page.open();
    page.drop(new File([await download("odd.gguf")], "<b>odd</b>.gguf"));
    await page.reach("done");
    assertEqual(page.text("#model"), "<b>odd</b>.gguf");
    assertEqual(page.text("#rows td"), String.raw`<img src=x onerror="window.injected=1">\n\u{202e}`);
    assertEqual(page.statuses(), ["passed", "passed", "passed", "skipped", "failed"]);
    assertHas(page.text("#rows .skipped"), "<script>");
    assertHas(page.text("#rows .failed"), "the file may be damaged");
    assertHas(page.text("#advice"), "no fault of your GPU");
    assertEqual([page.texts("main img, main script, main b").length, "injected" in page.window], [0, false]);
    assertEqual(page.texts("#chart li :first-child"), ["IQ4_NL", "MXFP4"]);
    return page.text("#summary");
  },

  async "a file in which no matrix can run does not pass"(page) {
    await page.open();
    page.submitUrl("vector.gguf");
    await page.reach("done");
    assertEqual(page.statuses(), ["passed", "skipped"]);
    assertEqual(page.text("#summary .failed"), "No matrix could be run");
    assertHas(page.text("#advice"), "says nothing about your GPU");
    return page.text("#summary");
  },

  async "a server or a file that goes away ends the check, and no tensor is blamed"(page) {
    const refuse = () => Promise.reject(new TypeError("gone"));
    for (const [begin, goAway] of [
      [() => page.submitUrl("sample.gguf"), () => (page.window.fetch = refuse)],
      [() => page.find("#sample").click(), () => (page.window.Blob.prototype.arrayBuffer = refuse)],
    ]) {
      await page.open();
      begin();
      await until(() => page.statuses().includes("passed"));
      goAway();
      await page.reach("failed");
      assertHas(page.text("#problem"), "the file could not be read");
      assertEqual([...new Set(page.statuses())], ["passed", ""]);
    }
    return page.text("#summary");
  },

  async "after a lost device the next check opens another"(page) {
    await page.open(`{
      const request = GPUAdapter.prototype.requestDevice;
      GPUAdapter.prototype.requestDevice = async function (wishes) {
        return (window.device = await request.call(this, wishes));
      };
    }`);
    page.find("#sample").click();
    await until(() => page.statuses().includes("passed"));
    page.window.device.destroy();
    await page.reach("failed");
    assertHas(page.text("#problem"), "took the GPU away");
    assert(!page.statuses().includes("failed"), "a tensor is blamed");
    page.submitUrl("odd.gguf");
    await page.reach("done");
    assertEqual(page.statuses(), ["passed", "passed", "passed", "skipped", "failed"]);
    return page.text("#summary");
  },

  async "on a phone a problem and a result come into view"(page) {
    Object.assign(page.frame, { width: 360, height: 560 });
    for (const [url, state, shown] of [["absent.gguf", "failed", "#problem"], ["odd.gguf", "done", "#summary"]]) {
      await page.open();
      page.submitUrl(url);
      await page.reach(state);
      const { top, bottom } = page.find(shown).getBoundingClientRect();
      assert(top >= 0 && bottom <= page.window.innerHeight, `${shown} lies from ${top} to ${bottom}`);
    }
    const { right } = page.find("#rows td:last-child").getBoundingClientRect();
    assert(right <= page.window.innerWidth, `a tensor's result ends at ${right}`);
  },

  async "each bad file gets a message that names its fault"(page) {
    await page.open();
    const sample = await download("sample.gguf");
    const attempts = [
      [() => page.drop(sample.slice(0, 50000)), "50000"],
      [() => page.drop(new Blob(["<!DOCTYPE html><title>Sign in</title>"])), "HTML"],
      [() => page.drop(new Blob(["version https://git-lfs.github.com/spec/v1\n"])), "Git LFS"],
      [() => page.drop(new Blob([])), "0 bytes"],
      [() => page.submitUrl("empty.gguf"), "0 bytes"],
      [() => page.submitUrl("shard-0.gguf"), "shard 2"],
      [() => page.submitUrl("absent.gguf"), "status 404"],
      [() => page.submitUrl("data:,GGUF"), "only files on"],
    ];
    for (const [attempt, fault] of attempts) {
      attempt();
      await page.reach("failed");
      assertHas(page.text("#problem"), fault);
    }
    return `${attempts.length} files`;
  },

  async "a server without ranges is named as the fault"(page) {
    await page.open("{ const whole = fetch; fetch = (url) => whole(url); }");
    page.submitUrl("sample.gguf");
    await page.reach("failed");
    assertHas(page.text("#problem"), "does not answer ranged requests");
    return page.text("#problem");
  },

  async "shards can be picked together, in place of a check that is running"(page) {
    await page.open();
    const shards = await Promise.all(["shard-1.gguf", "shard-0.gguf"].map(download));
    page.find("#sample").click();
    await until(() => page.statuses().length > 0);
    page.find("#picker").files = transferOf(shards).files;
    page.find("#picker").dispatchEvent(new Event("change"));
    await page.reach("done");
    assertEqual(page.texts("#rows td:first-child"), ["in shard 0", "in shard 1"]);
    assertEqual(page.statuses(), ["passed", "passed"]);
    return page.text("#summary");
  },

  async "a browser without WebGPU is told so"(page) {
    await page.open("delete Navigator.prototype.gpu;", "unavailable");
    assertHas(page.text("#problem"), "has no WebGPU");
    assert(page.find("#sample").matches(":disabled"), "the sample can be started");
    return page.text("#problem");
  },

  async "a browser without an adapter is told so"(page) {
    await page.open("navigator.gpu.requestAdapter = async () => null;", "unavailable");
    assertHas(page.text("#problem"), "offers no adapter");
    return page.text("#problem");
  },
};

class Checker extends Page {
  async open(prelude = "", state = "ready") {
    await this.visit("index.html", prelude);
    await this.reach(state);
  }

  reach(state) {
    return super.reach(state, ["failed", "unavailable"].includes(state));
  }

  peakBytes = () => Number(this.find("#memory").value);
  statuses = () => this.texts("#rows td:last-child").map((text) => text.split(":")[0]);
}

export default testsOf("checker", Checker, flows);
