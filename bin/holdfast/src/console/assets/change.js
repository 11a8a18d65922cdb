// Replay, drop and patch. Nothing changes until a dry run has been seen, and then only the events that it named.

import { call } from "./api.js";
import { el, field, problem } from "./dom.js";

/** @typedef {import("./api.js").Selection} Selection */

const IDS_SHOWN = 20;

/** @type {(verb: "replay" | "drop" | "patch", selection: Selection, payload: string) => void} */
function ask(verb, selection, payload) {
  const by = el("input", { name: "by", required: true, value: localStorage.getItem("holdfast-by") ?? "" });
  const reason = el("input", { name: "reason", required: true });
  const text = el("textarea", { name: "payload", rows: 10, value: payload, spellcheck: false });
  const outcome = el("div", { role: "status" });
  const preview = el("button", { name: "preview" }, "Preview");
  const confirm = el("button", { name: "confirm", type: "button", className: "primary", disabled: true }, "Confirm");
  const cancel = el("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const title = el("h2", {}, `${verb[0].toUpperCase()}${verb.slice(1)} dead letters of ${selection.queue}`);
  const form = el("form", {}, title, verb === "patch" && field("New payload", text), field("Who are you?", by));
  form.append(field("Why?", reason), outcome, el("div", { className: "row" }, preview, confirm, cancel));
  const dialog = el("dialog", { onclose: () => dialog.remove() }, form);

  /** @type {(selection: Selection, dry_run: boolean) => Promise<string[] | undefined>} */
  async function send(selection, dry_run) {
    const action = verb === "patch" ? { patch: text.value } : verb;
    confirm.disabled = true;
    try {
      /** @type {{ids: (string | number)[]}} */
      const { ids } = await call("dlq/change", { action, selection, by: by.value, reason: reason.value, dry_run });
      return ids.map(String);
    } catch (error) {
      outcome.replaceChildren(problem(error));
    }
  }

  form.oninput = () => {
    confirm.disabled = true;
    outcome.replaceChildren();
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    const ids = await send(selection, true);
    if (!ids) return;
    const named = ids.slice(0, IDS_SHOWN).join(", ") + (ids.length > IDS_SHOWN ? ", …" : "");
    outcome.replaceChildren(el("pre", {}, `Would ${verb} ${ids.length}: ${named}`));
    confirm.disabled = ids.length === 0;
    confirm.onclick = async () => {
      if (!(await send({ queue: selection.queue, ids }, false))) return;
      localStorage.setItem("holdfast-by", by.value);
      dialog.close();
      location.hash = `letters?${new URLSearchParams({ queue: selection.queue, changed: `${Date.now()}` })}`;
    };
  };
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * The buttons for a selection. With a payload, it can be patched too.
 * @type {(selection: Selection, payload: string | null) => HTMLElement}
 */
export function actions(selection, payload) {
  /** @type {(name: "replay" | "drop" | "patch", label: string) => HTMLElement} */
  const button = (name, label) => el("button", { name, onclick: () => ask(name, selection, payload ?? "") }, label);
  const patch = payload !== null && button("patch", "Patch…");
  return el("div", { className: "row" }, button("replay", "Replay…"), button("drop", "Drop…"), patch);
}
