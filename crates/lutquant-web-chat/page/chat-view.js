// Draws the chat page. Whatever comes from a file, a model or the visitor goes in as text, never as markup.

import { ADVICE } from "./chat-advice.js";
import { byId, digits, element, size } from "./dom.js";

/** What takes the keyboard in each state, since what had it may have been hidden. */
const FOCUS = { choosing: "choose", loading: "cancel", idle: "message", answering: "message" };
const ENDINGS = { stopped: "Stopped", full: "Cut short: the context is full", failed: "Cut short by an error" };

export const hasTouchKeyboard = () => matchMedia("(pointer: coarse)").matches;

export const state = () => document.body.dataset.state;

export function setState(next) {
  const wasFocused = document.activeElement;
  document.body.dataset.state = next;
  if (next !== "idle") byId("problem").hidden = true;
  // On a phone, the keyboard would cover half of the answer.
  const wouldCover = FOCUS[next] === "message" && hasTouchKeyboard();
  if (!wouldCover && (wasFocused === document.body || !wasFocused.checkVisibility())) byId(FOCUS[next])?.focus();
}

export function showProblem(context, { kind, message }) {
  const text = context ? `${context}: ${message}` : message;
  byId("problem").replaceChildren(element("p", "failed", text), element("p", "", ADVICE[kind] ?? ""));
  byId("problem").hidden = false;
  byId("problem").scrollIntoView({ block: "nearest" });
}

/** Without a `share`, the bar shows only that work goes on. */
export function showProgress(text, share) {
  byId("stage").textContent = text;
  if (Number.isFinite(share)) byId("progress").value = share;
  else byId("progress").removeAttribute("value");
}

export const fileNameOf = (url) => url.split(/[?#]/)[0].split("/").at(-1) || url;

export function showKept(files, { onOpen, onRemove }) {
  byId("kept").hidden = files.size === 0;
  byId("kept-list").replaceChildren(...[...files.keys()].sort().map((url) => {
    const open = Object.assign(button(fileNameOf(url), () => onOpen(url)), { className: "open", title: url });
    const remove = button("Remove", () => onRemove(url).then(() => byId("choose").focus()));
    remove.ariaLabel = `Remove ${fileNameOf(url)}`;
    return element("li", "", open, element("span", "hint", size(files.get(url).size)), remove);
  }));
}

/** One question, and its answer as it comes. `started` and `wrote` take the events of `Engine.answer`. */
export class Exchange {
  #texts = { reasoning: new Text(), answer: new Text() };
  #reasoning = element("details", "reasoning", element("summary", "", "Reasoning"), this.#texts.reasoning);
  #footer = element("footer", "", element("span", "speed", "Reading…"));
  #reply = element("div", "reply", this.#reasoning, element("p", "answer", this.#texts.answer), this.#footer);
  #start;
  #first;
  #speed = "";

  constructor(question) {
    this.question = question;
    this.root = element("li", "", element("p", "question", question), this.#reply);
    this.root.querySelectorAll("p").forEach((paragraph) => (paragraph.dir = "auto"));
    this.#reasoning.hidden = true;
    // A screen reader then says the answer once, when it is whole.
    this.root.ariaBusy = "true";
    byId("log").append(this.root);
    scrollToEnd();
  }

  get answer() {
    return this.#texts.answer.data;
  }

  started(event) {
    this.#start = event;
  }

  wrote({ section, text, tokens, time }) {
    const first = (this.#first ??= { tokens, time });
    const rate = (1000 * (tokens - first.tokens)) / (time - first.time);
    const wait = `${digits((first.time - this.#start.time) / 1000)} s to read ${this.#start.freshTokens} tokens`;
    this.#speed = [Number.isFinite(rate) && `${digits(rate)} tokens/s`, wait].filter(Boolean).join(" · ");
    followingTheEnd(() => {
      this.#texts[section].appendData(text);
      if (section === "reasoning") this.#reasoning.hidden = false;
      this.#footer.firstChild.textContent = this.#speed;
    });
  }

  finish(ending, { onAgain }) {
    const copy = button("Copy", async () => {
      copy.textContent = await navigator.clipboard.writeText(this.answer).then(() => "Copied", () => "Not allowed");
      setTimeout(() => (copy.textContent = "Copy"), 2000);
    });
    const again = Object.assign(button("Answer again", onAgain), { className: "again" });
    const summary = [ENDINGS[ending], this.#speed].filter(Boolean).join(" · ");
    followingTheEnd(() => this.#footer.replaceChildren(element("span", "speed", summary), copy, again));
    this.root.ariaBusy = "false";
  }
}

/** A visitor who has scrolled up to read is left there. */
function followingTheEnd(change) {
  const { scrollHeight, scrollTop, clientHeight } = byId("scroller");
  change();
  if (scrollHeight - scrollTop - clientHeight < 40) scrollToEnd();
}

export const scrollToEnd = () => byId("scroller").scrollTo(0, byId("scroller").scrollHeight);

const button = (text, onclick) => Object.assign(element("button", "", text), { type: "button", onclick });
