// Shows the view that the address names, and keeps the live ones current.

import { Unauthorized, call, logIn } from "./api.js";
import { badge, el, field, problem, section, time } from "./dom.js";
import { indexer } from "./indexer.js";
import { letters } from "./letters.js";
import { timeline, trace } from "./lookup.js";
import { overview } from "./overview.js";
import { scheduler } from "./scheduler.js";

/** @typedef {import("./api.js").Overview} Overview */

const REFRESH_MS = 2000;
const STALE_MS = 20_000;

/** @type {Map<string, (overview: Overview) => Node[]>} */
const LIVE = new Map(Object.entries({ overview, scheduler, indexer }));
/** @type {Map<string, (query: URLSearchParams, overview: Overview) => Promise<Node[]>>} */
const ON_REQUEST = new Map(Object.entries({ letters, timeline, trace }));

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const state = /** @type {HTMLElement} */ (document.querySelector("#state"));

/** The address whose view is on the page. */
let shown = "";

/** @type {(overview: Overview) => Node[]} */
function badges({ status, read_only }) {
  const stale = Date.now() - Date.parse(status.taken_at) > STALE_MS;
  return [
    ...(read_only ? [badge("Read-only")] : []),
    ...(stale ? [badge(`As of ${time(status.taken_at)}`, "warn")] : []),
    status.healthy ? badge("Healthy", "good") : badge("Unhealthy", "bad"),
  ];
}

/** @type {(error: Error) => HTMLElement} */
function login(error) {
  const token = el("input", { type: "password", name: "token", required: true });
  const form = el("form", { className: "row" }, field("The value of http.token", token));
  form.append(el("button", { className: "primary" }, "Log in"));
  form.onsubmit = (event) => {
    event.preventDefault();
    logIn(token.value);
    void navigate();
  };
  return section("Log in", form, problem(error));
}

async function refresh() {
  const address = location.hash || "#overview";
  const [name, query] = address.slice(1).split("?");
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.getAttribute("href") === `#${name}` ? "page" : null;
  }
  try {
    /** @type {Overview} */
    const latest = await call("overview");
    state.replaceChildren(...badges(latest));
    const onRequest = ON_REQUEST.get(name);
    // Drawing again would take away what is being typed or selected.
    if (shown === address && (onRequest || !getSelection()?.isCollapsed)) return;
    shown = address;
    const view = onRequest?.(new URLSearchParams(query), latest).catch((error) => [section("That failed", problem(error))]);
    const nodes = (await view) ?? (LIVE.get(name) ?? overview)(latest);
    if (shown === address) main.replaceChildren(...nodes);
  } catch (error) {
    const needsLogin = error instanceof Unauthorized;
    state.replaceChildren(badge(needsLogin ? "Logged out" : "No answer", "bad"));
    if (needsLogin && shown !== "login") main.replaceChildren(login(error));
    if (!needsLogin) main.replaceChildren(section("The console cannot be reached", problem(error)));
    shown = needsLogin ? "login" : "";
  }
}

function navigate() {
  shown = "";
  return refresh();
}

addEventListener("hashchange", navigate);
for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
}
