// Draws the page. Whatever comes from a file goes in as text, never as markup.

export const byId = (id) => document.getElementById(id);

/** The check of one model. Its methods `tensors`, `progress`, `result` and `speed` take the events of `Demo.check`. */
export class Report {
  #tensors = [];
  #formats = new Map();
  #counts = { passed: 0, failed: 0, skipped: 0 };
  #speeds = [];
  /** In millions or billions. */
  #weightsTimed;
  #bytesDone = 0;

  constructor(title, { isSoftware, timedShape }) {
    const [unit, unitName] = isSoftware ? [1e6, "Millions"] : [1e9, "Billions"];
    this.#weightsTimed = (timedShape[0] * timedShape[1]) / unit;
    for (const id of ["rows", "formats", "chart"]) byId(id).replaceChildren();
    for (const id of ["problem", "tensors", "speed"]) byId(id).hidden = true;
    byId("run").hidden = false;
    byId("model").textContent = title;
    byId("summary").textContent = "Reading the header…";
    byId("progress").value = 0;
    byId("speed-note").replaceChildren(
      `${unitName} of weights a second, in a checked ${timedShape.join(" × ")} mat-vec of the model's blocks. `,
      isSoftware ? element("span", "software", "This adapter is software, so they say nothing about a GPU.") : "",
    );
    document.body.dataset.state = "running";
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
  }

  progress({ index, bytes }) {
    byId("summary").textContent = `Checking tensor ${index + 1} of ${this.#tensors.length}…`;
    byId("progress").value = this.#bytesDone + bytes;
  }

  result({ index, status, error, reason }) {
    const tensor = this.#tensors[index];
    tensor.errorCell.textContent = error?.toExponential(1) ?? "";
    tensor.resultCell.className = status;
    tensor.resultCell.textContent = reason ? `${status}: ${reason}` : status;
    this.#counts[status] += 1;
    byId("progress").value = this.#bytesDone += work(tensor);

    const format = this.#formats.get(tensor.format);
    format.statuses.add(status);
    format.waiting -= 1;
    const verdict = ["failed", "passed", "skipped"].find((status) => format.statuses.has(status));
    if (verdict === "failed" || format.waiting === 0) format.tag.className = `tag ${verdict}`;
    if (status === "failed") this.#drawChart();
  }

  speed(speed) {
    this.#speeds.push(speed);
    this.#drawChart();
  }

  finish(memoryBytes) {
    const { passed, failed, skipped } = this.#counts;
    const memory = element("span", "", size(memoryBytes));
    Object.assign(memory, { id: "memory", title: `${memoryBytes} bytes` });
    byId("summary").replaceChildren(
      element("strong", failed > 0 ? "failed" : passed > 0 ? "passed" : "skipped", `${passed} passed, ${failed} failed`),
      skipped > 0 ? `, ${skipped} skipped` : "", ", in ", memory, " of wasm memory",
    );
    document.body.dataset.state = "done";
  }

  fail(message) {
    byId("summary").textContent = "";
    byId("run").hidden = this.#tensors.length === 0;
    showProblem(message);
  }

  /** A format loses its bar if any of its tensors fails. */
  #drawChart() {
    const speeds = this.#speeds.filter(({ format }) => !this.#formats.get(format).statuses.has("failed"));
    const fastest = Math.min(...speeds.map(({ seconds }) => seconds));
    byId("chart").replaceChildren(...speeds.map(({ format, seconds, bytes, kernel }) => {
      const bar = element("span", "bar");
      bar.style.width = `${(100 * fastest) / seconds}%`;
      const figure = element("span", "", digits(this.#weightsTimed / seconds));
      const item = element("li", "", element("span", "", format), bar, figure);
      item.title = `${digits(seconds * 1e6)} µs and ${digits(bytes / seconds / 1e9)} GB/s, by the ${kernel} kernel`;
      return item;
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
  for (const [term, value] of Object.entries(features)) {
    byId("features").append(element("dt", "", term), element("dd", "", value));
  }
}

export function showProblem(message, state = "failed") {
  Object.assign(byId("problem"), { textContent: message, hidden: false });
  document.body.dataset.state = state;
}

/** Strings among the children become text nodes. */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** A tensor's share of the progress bar. Checking the smallest takes about as long as reading a mebibyte. */
const work = ({ bytes }) => bytes + 2 ** 20;

const digits = (number) => number.toLocaleString("en", { maximumSignificantDigits: 3 });

function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${digits(bytes / 1024 ** power)} ${units[power]}`;
}
