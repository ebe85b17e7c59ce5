// The conversation. It lives here and not in the worker, so that it outlasts a model.

import { offerModels } from "./chat-setup.js";
import { Exchange, hasTouchKeyboard, scrollToEnd, setState, showProblem, state } from "./chat-view.js";
import { byId, findAdapter, takeDrops } from "./dom.js";

/** After these the model is of no more use. */
const FATAL = ["lost", "crashed", "damaged", "refused", "memory"];

const exchanges = [];
const box = byId("message");
let engine;

takeDrops();
try {
  byId("software").hidden = !(await findAdapter()).info?.isFallbackAdapter;
  // A link may suggest a model, but the visitor starts its download.
  byId("url").value = new URLSearchParams(location.search).get("url") ?? byId("url").value;
  await offerModels({ onLoaded: begin, onLeave: unload });
  setState("choosing");
} catch (error) {
  setState("unavailable");
  showProblem("", error);
}

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  const question = box.value.trim();
  if (!question || !canAsk()) return;
  setDraft("");
  ask(question, () => setDraft([question, box.value].filter(Boolean).join("\n")));
};
box.oninput = () => setDraft(box.value);
box.onkeydown = (event) => {
  // An input method takes Enter to confirm a word; Safari tells of that only by the code 229.
  const isComposing = event.isComposing || event.keyCode === 229;
  if (event.key !== "Enter" || event.shiftKey || isComposing || hasTouchKeyboard()) return;
  event.preventDefault();
  byId("composer").requestSubmit();
};
byId("stop").onclick = () => engine.stop();
addEventListener("keydown", ({ key }) => key === "Escape" && state() === "answering" && engine.stop());
byId("new").onclick = () => {
  exchanges.splice(0).forEach((exchange) => exchange.root.remove());
  byId("problem").hidden = true;
  box.focus();
};
byId("change").onclick = () => {
  unload();
  setState("choosing");
};
byId("settings").onsubmit = (event) => event.preventDefault();

function begin(loaded) {
  engine = loaded.engine;
  byId("model").textContent = `${loaded.title}, with a context of ${loaded.context} tokens. ${loaded.note ?? ""}`;
  setState("idle");
  scrollToEnd();
}

function unload() {
  engine?.end();
  engine = null;
}

function canAsk() {
  if (!byId("settings").checkValidity()) byId("settings-panel").open = true;
  return state() === "idle" && byId("settings").reportValidity();
}

/** `onUnanswered` is called if it fails before any of the answer has come. The chat is then as it was. */
async function ask(question, onUnanswered) {
  const request = { question, earlier: messages(), ...sampling() };
  const exchange = new Exchange(question);
  setState("answering");
  let problem;
  const ending = await engine.answer(request, exchange).catch((error) => {
    problem = error;
    return "failed";
  });
  if (problem && !exchange.answer) {
    exchange.root.remove();
    onUnanswered();
  } else {
    exchanges.push(exchange);
    exchange.finish(ending, { onAgain: answerAgain });
  }

  if (FATAL.includes(problem?.kind)) unload();
  setState(engine ? "idle" : "choosing");
  if (problem) showProblem("Cannot answer", problem);
  if (ending === "full") showProblem("", { kind: "full", message: "The context is full." });
}

function answerAgain() {
  if (!canAsk()) return;
  const last = exchanges.pop();
  last.root.remove();
  ask(last.question, () => {
    exchanges.push(last);
    byId("log").append(last.root);
  });
}

function messages() {
  const system = byId("system").value.trim();
  const turns = exchanges.flatMap(({ question, answer }) => [
    { role: "user", text: question },
    { role: "assistant", text: answer },
  ]);
  return system ? [{ role: "system", text: system }, ...turns] : turns;
}

function sampling() {
  const [temperature, topK, topP, minP, seed] =
    ["temperature", "top-k", "top-p", "min-p", "seed"].map((id) => byId(id).valueAsNumber);
  return { temperature, topK, topP, minP, seed: Number.isNaN(seed) ? crypto.getRandomValues(new Uint32Array(1))[0] : seed };
}

/** The box grows with its text. */
function setDraft(text) {
  if (box.value !== text) box.value = text;
  box.style.height = "auto";
  if (box.scrollHeight > 0) box.style.height = `${box.scrollHeight + box.offsetHeight - box.clientHeight}px`;
}
