// Keeps a page fresh, or says that it is not, and guards its buttons. Everything else works without this.
// It runs before the body is read, so that no button is ever without its guard.
"use strict";

const REFRESH_MS = 2000, SLOWEST_REFRESH_MS = 20000;
const LATE_MS = 4000, GIVE_UP_MS = 30000;
const SETTLE_MS = 600; // a press this soon after a control appeared was meant for what was there before

const source = location.href; // with the notice's token, which the address bar loses below
let pointer; // where the mouse is, or the finger that is down
let settledAt = Infinity, submitted = false, updatedAt = new Date();
let areRowsHeld; // in this renewal
let paused; // what the last renewal left as it was

function say(id, text) {
  const element = document.getElementById(id);
  if (element.textContent !== text) element.textContent = text;
}

// Renewing in place.

const keyOf = (node) => `${node.nodeName} ${node.id || node.dataset?.key || ""}`;
const isSelected = (node) => !getSelection().isCollapsed && getSelection().containsNode(node, true);
const pointedAt = () => pointer && document.elementFromPoint(pointer.x, pointer.y);
const isInUse = (node) => node.contains(pointedAt() ?? null) || node.querySelector(":focus-visible") || isSelected(node);

function renewAttributes(old, newer) {
  for (const name of old.getAttributeNames()) if (!newer.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of newer.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
}

// Each newer child with the old one that it stands for, if any.
function pairUp(old, newer) {
  const byKey = new Map();
  for (const child of old.childNodes) byKey.set(keyOf(child), [...(byKey.get(keyOf(child)) ?? []), child]);
  const pairs = [...newer.childNodes].map((child) => [byKey.get(keyOf(child))?.shift(), child]);
  return { pairs, gone: [...byKey.values()].flat() };
}

// Rows in use keep their places. Their cells are still renewed, and a row that has left the list is greyed.
function renewHeldRows(old, newer) {
  const { pairs, gone } = pairUp(old, newer ?? document.createElement("tbody"));
  for (const row of gone) {
    row.className = "gone";
    for (const button of row.querySelectorAll("button")) button.disabled = true;
  }
  for (const [row, newerRow] of pairs) if (row) renew(row, newerRow);
  if (gone.length || pairs.some(([row], i) => !row || row !== old.childNodes[i])) {
    areRowsHeld = true;
    paused ??= "Paused: rows are not added or moved while the pointer, the focus or a selection is in the list.";
  }
}

function renewChildren(old, newer) {
  const { pairs, gone } = pairUp(old, newer);
  if (gone.some(isSelected)) return pauseForSelection();
  for (const child of gone) child.remove();
  pairs.forEach(([child, newerChild], i) => {
    if (child) renew(child, newerChild);
    if (!child || child !== old.childNodes[i]) old.insertBefore(child ?? newerChild, old.childNodes[i] ?? null);
  });
}

function pauseForSelection() {
  paused = "Paused: the selected text is out of date. Clear the selection to renew it.";
}

function renew(old, newer) {
  if (old.isEqualNode(newer)) return;
  if (old.id === "pager" && areRowsHeld) return; // Next has to follow the last row that is shown.
  if (!old.firstElementChild && old.textContent !== newer.textContent && isSelected(old)) return pauseForSelection();
  if (old.nodeType === Node.TEXT_NODE) return void (old.data = newer.data);
  renewAttributes(old, newer);
  const rows = old.nodeName === "SECTION" && old.querySelector("tbody");
  if (rows && isInUse(rows)) renewHeldRows(rows, newer.querySelector("tbody"));
  else renewChildren(old, newer);
}

// What a press at the pointer, or on the focused button, would do.
function intent() {
  const buttons = [pointedAt(), document.activeElement].map((element) => element?.closest("button"));
  return buttons.map((button) => button && `${button.value} ${button.closest("tr")?.dataset.key}`).join();
}

function show(page) {
  const before = intent();
  paused = areRowsHeld = undefined;
  for (const part of ["main", "#notice", "#restriction"]) renew(document.querySelector(part), page.querySelector(part));
  if (intent() !== before) settledAt = performance.now() + SETTLE_MS;
  document.title = page.title;
  updatedAt = new Date();
  say("paused", paused ?? "");
  showReadout();
}

// Reading a chart.

let readAt; // where the pointer last was; after a tap the finger is gone

function showReadout() {
  for (const figure of document.querySelectorAll("figure[data-readouts]")) {
    const box = figure.querySelector("svg").getBoundingClientRect();
    const share = readAt && readAt.y >= box.top - 8 && readAt.y <= box.bottom + 8 ? (readAt.x - box.left) / box.width : -1;
    const lines = figure.dataset.readouts.split("\n");
    figure.querySelector("output").textContent = (share >= 0 && lines[Math.round(share * (lines.length - 1))]) || "";
  }
}

// Asking for the page again.

function report(problem) {
  const time = `${updatedAt.toISOString().slice(11, 19)} UTC`;
  say("updated", `Updated at ${time}`);
  say("stale", problem ? `Out of date since ${time}: ${problem}` : "");
  document.body.classList.toggle("stale", Boolean(problem));
}

// Returns what keeps the page from being fresh, if anything.
async function refresh() {
  const response = await fetch(source, { signal: AbortSignal.timeout(GIVE_UP_MS) });
  const text = await response.text();
  const page = new DOMParser().parseFromString(text, "text/html");
  if (submitted) return;
  if (!page.body.dataset.page) {
    const isPlain = response.headers.get("Content-Type")?.startsWith("text/plain");
    return isPlain ? text.slice(0, 200) : `the server answered ${response.status} with another page. Reload to see it.`;
  }
  const problem = page.getElementById("problem")?.textContent;
  if (problem && response.status >= 500 && !document.getElementById("problem")) return problem;
  if (response.redirected) location.replace(response.url);
  else show(page);
}

// A page that is slow to make is asked for less often.
async function keepFresh() {
  if (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
  const started = performance.now();
  const late = setTimeout(() => report("the server has not answered yet"), LATE_MS);
  const problem = await refresh().catch(() => "the server does not answer");
  clearTimeout(late);
  report(problem);
  const pause = problem ? 0 : Math.min(5 * (performance.now() - started), SLOWEST_REFRESH_MS);
  setTimeout(keepFresh, Math.max(pause, REFRESH_MS));
}

// Guarding the buttons.

for (const type of ["pointermove", "pointerdown"]) {
  addEventListener(type, (event) => {
    pointer = readAt = { x: event.clientX, y: event.clientY };
    showReadout();
  });
}
document.documentElement.addEventListener("pointerleave", () => (pointer = undefined));

addEventListener("submit", (event) => {
  const { method, dataset } = event.target;
  if (method !== "post") return;
  const isMeant = !submitted && performance.now() >= settledAt && (!dataset.confirm || confirm(dataset.confirm));
  if (!isMeant) return event.preventDefault();
  submitted = true;
  setTimeout(() => (submitted = false), LATE_MS); // the browser may have been told to stop; Redis refuses a repeat
});
addEventListener("pageshow", (event) => event.persisted && location.reload());

// Starting, once the body has been read.

addEventListener("DOMContentLoaded", () => {
  // The server could not find out whether this viewer may write: see permission.lua.
  if (document.getElementById("restriction").dataset.ifRefused) {
    fetch("?access=write", { redirect: "manual" }).then(({ status }) => {
      document.body.classList.toggle("refused", status !== 204 && status < 500);
    });
  }

  // A notice is not for a reload or a copied link. The second half of a double click may land on this page.
  const followsAction = new URLSearchParams(location.search).has("did");
  if (followsAction) history.replaceState(null, "", location.search.replace(/\bdid=[^&]*&?/, ""));
  settledAt = followsAction ? performance.now() + SETTLE_MS : 0;

  if (document.body.dataset.page === "live") {
    report();
    setTimeout(keepFresh, REFRESH_MS / 2);
  }
});
