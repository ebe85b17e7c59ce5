// Draws the page. Whatever comes from a file goes in as text, never as markup.

import { ADVICE } from "./advice.js";
import { byId, digits, element, size } from "./dom.js";

/** The check of one model. Its public methods take the events of `Demo.check`. */
export class Report {
  #tensors = [];
  #formats = new Map();
  #counts = { passed: 0, failed: 0, skipped: 0 };
  #hasMultiplied = false;
  #failureKinds = new Set();
  #speeds = [];
  #title;
  /** In millions or billions. */
  #weightsTimed;
  #bytesDone = 0;

  constructor(title, { isSoftware, timedShape }) {
    const [unit, unitName] = isSoftware ? [1e6, "Millions"] : [1e9, "Billions"];
    this.#title = title;
    this.#weightsTimed = (timedShape[0] * timedShape[1]) / unit;
    for (const id of ["rows", "formats", "advice", "chart"]) byId(id).replaceChildren();
    for (const id of ["problem", "tensors", "speed"]) byId(id).hidden = true;
    byId("run").hidden = false;
    byId("model").textContent = title;
    byId("summary").textContent = "Reading the header…";
    byId("progress").value = 0;
    byId("speed-note").replaceChildren(
      `${unitName} of weights a second, in a checked ${timedShape.join(" × ")} mat-vec of the model's blocks. `,
      "Each is the median of five samples, whose range is in brackets. ",
      isSoftware ? element("span", "software", "This adapter is software, so the figures say nothing about a GPU.") : "",
    );
    document.body.dataset.state = "running";
    reveal(byId("run"));
  }

  tensors(tensors) {
    for (const { name, format, shape, bytes } of tensors) {
      const cells = [name, format, shape.join(" × "), size(bytes), "", ""].map((text) => element("td", "", text));
      byId("rows").append(element("tr", "", ...cells));
      if (!this.#formats.has(format)) {
        const tag = byId("formats").appendChild(element("li", "tag waiting", format));
        this.#formats.set(format, { tag, waiting: 0, statuses: new Set() });
      }
      this.#formats.get(format).waiting += 1;
      this.#tensors.push({ format, bytes, errorCell: cells[4], resultCell: cells[5] });
    }
    byId("progress").max = tensors.reduce((sum, tensor) => sum + work(tensor), 0);
    byId("tensors").hidden = false;
    reveal(byId("run"));
  }

  progress({ index, bytes }) {
    byId("summary").textContent = `Checking tensor ${index + 1} of ${this.#tensors.length}…`;
    byId("progress").value = this.#bytesDone + bytes;
  }

  result({ index, status, error, failure }) {
    const tensor = this.#tensors[index];
    tensor.errorCell.textContent = error?.toExponential(1) ?? "";
    tensor.resultCell.className = status;
    tensor.resultCell.textContent = failure ? `${status}: ${failure.cause}` : status;
    this.#hasMultiplied ||= error !== null;
    if (status === "failed" && failure.kind) this.#failureKinds.add(failure.kind);
    this.#counts[status] += 1;
    byId("progress").value = this.#bytesDone += work(tensor);

    const format = this.#formats.get(tensor.format);
    format.statuses.add(status);
    format.waiting -= 1;
    const verdict = ["failed", "passed", "skipped"].find((status) => format.statuses.has(status));
    if (verdict === "failed" || format.waiting === 0) format.tag.className = `tag ${verdict}`;
    if (status === "failed") this.#drawChart();
  }

  speed({ seconds: samples, ...speed }) {
    samples.sort((a, b) => a - b);
    this.#speeds.push({ ...speed, seconds: samples[samples.length >> 1], range: [samples[0], samples.at(-1)] });
    this.#drawChart();
  }

  finish({ peakBytes }) {
    const { passed, failed, skipped } = this.#counts;
    const nothingRan = failed === 0 && !this.#hasMultiplied;
    const verdict = nothingRan ? "No matrix could be run" : `${passed} passed, ${failed} failed`;
    const memory = Object.assign(element("data", "", size(peakBytes)), { id: "memory", value: peakBytes });
    byId("summary").replaceChildren(
      element("strong", nothingRan || failed > 0 ? "failed" : "passed", verdict),
      skipped > 0 ? `, ${skipped} skipped` : "", ". At most ", memory, " of wasm memory was in use.",
    );
    const kinds = nothingRan ? ["nothingRan"] : [...this.#failureKinds];
    byId("advice").replaceChildren(...kinds.map((kind) => element("p", "", ADVICE[kind])));
    document.body.dataset.state = "done";
  }

  fail({ kind, cause }) {
    const checked = Object.values(this.#counts).reduce((a, b) => a + b);
    byId("summary").textContent = `Ended after ${checked} of ${this.#tensors.length} tensors.`;
    byId("run").hidden = this.#tensors.length === 0;
    showProblem(`Cannot check ${this.#title}: ${cause}`, { advice: ADVICE[kind] });
  }

  /** A format loses its bar if any of its tensors fails. */
  #drawChart() {
    const speeds = this.#speeds.filter(({ format }) => !this.#formats.get(format).statuses.has("failed"));
    const fastest = Math.min(...speeds.map(({ seconds }) => seconds));
    byId("chart").replaceChildren(...speeds.map(({ format, seconds, range, bytes, kernel }) => {
      const bar = element("span", "bar");
      bar.style.width = `${(100 * fastest) / seconds}%`;
      const figure = element("span", "", digits(this.#weightsTimed / seconds));
      const [median, least, most] = [seconds, ...range].map((time) => digits(time * 1e6));
      const detail = `${median} µs (${least} to ${most}), ${digits(bytes / seconds / 1e9)} GB/s, ${kernel} kernel`;
      return element("li", "", element("span", "", format), bar, figure, element("small", "", detail));
    }));
    byId("speed").hidden = speeds.length === 0;
  }
}

export function showAdapter(info, { isSoftware, subgroups, workgroupBytes, bindingBytes }) {
  const name = info?.description || [info?.vendor, info?.architecture].filter(Boolean).join(" ") || "Unnamed";
  byId("adapter").replaceChildren(name, " ", isSoftware ? element("span", "tag software", "software") : "");
  const features = {
    "Subgroups": subgroups ? `of ${[...new Set(subgroups)].join(" to ")}` : "no",
    "Packed integer dots": navigator.gpu.wgslLanguageFeatures?.has("packed_4x8_integer_dot_product") ? "yes" : "no",
    "Workgroup memory": size(workgroupBytes),
    "Largest binding": size(bindingBytes),
  };
  byId("features").replaceChildren();
  for (const [term, value] of Object.entries(features)) {
    byId("features").append(element("dt", "", term), element("dd", "", value));
  }
}

export function showProblem(message, { advice = "", state = "failed" } = {}) {
  byId("problem").replaceChildren(element("p", "failed", message), element("p", "", advice));
  byId("problem").hidden = false;
  document.body.dataset.state = state;
  reveal(byId("problem"));
}

/** On a narrow screen, results come below the fold. */
function reveal(shown) {
  if (shown.getBoundingClientRect().bottom > innerHeight) shown.scrollIntoView();
  else shown.scrollIntoView({ block: "nearest" });
}

/** A tensor's share of the progress bar. Checking the smallest takes about as long as reading a mebibyte. */
const work = ({ bytes }) => bytes + 2 ** 20;
