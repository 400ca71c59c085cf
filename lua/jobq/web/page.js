// Keeps a page fresh, and draws its charts from the figures that it has seen. Everything else works without this.
"use strict";

const REFRESH_MS = 2000;
const SHORTEST_SPAN = 30, LONGEST_SPAN = 300; // seconds across a chart
const LONGEST_GAP = 15; // between samples that a line joins
const WIDTH = 600, HEIGHT = 120;

const rate = (field) => (now, before) => before && Math.max(now[field] - before[field], 0) / (now.at - before.at);
const level = (field) => (now) => now[field];
const CHARTS = {
  throughput: [
    { label: "enqueued", tone: "waiting", measure: rate("queued") },
    { label: "done", tone: "done", measure: rate("done") },
    { label: "retried or died", tone: "dead", measure: rate("failed") },
  ],
  depth: ["waiting", "delayed", "running"].map((state) => ({ label: state, tone: state, measure: level(state) })),
};
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;

function element(tag, attributes, ...children) {
  const space = tag === "svg" || tag === "path" ? "2000/svg" : "1999/xhtml";
  const node = document.createElementNS("http://www.w3.org/" + space, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// The history is kept for the tab, so that it survives a look at another page.
function record(tiles) {
  const { scope, live, ...figures } = tiles.dataset;
  const sample = Object.fromEntries(Object.entries(figures).map(([name, value]) => [name, Number(value)]));
  const key = `jobq ${location.pathname} ${scope}`;
  const samples = JSON.parse(sessionStorage.getItem(key) ?? "[]")
    .filter(({ at }) => at > sample.at - LONGEST_SPAN && at < sample.at - 0.5);
  samples.push(sample);
  sessionStorage.setItem(key, JSON.stringify(samples));
  return samples;
}

// Runs of [time, value], broken where the page was not looking.
function runsOf(samples, measure) {
  const runs = [];
  samples.forEach((sample, i) => {
    const before = i > 0 && sample.at - samples[i - 1].at <= LONGEST_GAP ? samples[i - 1] : undefined;
    const value = measure(sample, before);
    if (!before) runs.push([]);
    if (value !== undefined) runs.at(-1).push([sample.at, value]);
  });
  return runs.filter((run) => run.length);
}

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 1.6, 2, 3, 4, 6, 8, 10].find((step) => step * unit >= value);
}

function draw(figure, samples) {
  const end = samples.at(-1).at, span = Math.max(end - samples[0].at, SHORTEST_SPAN);
  const series = CHARTS[figure.dataset.chart].map((line) => ({ ...line, runs: runsOf(samples, line.measure) }));
  const top = roundUp(Math.max(2, ...series.flatMap(({ runs }) => runs.flat().map(([, value]) => value))));
  const x = (at) => (WIDTH * (1 - (end - at) / span)).toFixed(1);
  const paths = series.flatMap(({ tone, runs }) => runs.flatMap((run) => {
    const line = "M" + run.map(([at, value]) => `${x(at)} ${(HEIGHT * (1 - value / top)).toFixed(1)}`).join("L");
    return [
      element("path", { class: `area ${tone}`, d: `${line}V${HEIGHT}H${x(run[0][0])}Z` }),
      element("path", { class: `line ${tone}`, d: line }),
    ];
  }));
  const legend = series.map(({ label, tone, runs }) =>
    element("span", { class: `key ${tone}` }, `${label} ${runs.length ? brief(runs.at(-1).at(-1)[1]) : "–"}`));
  const grid = element("path", { class: "grid", d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${WIDTH}`).join("") });
  const labels = (name, texts) => element("div", { class: name }, ...texts.map((text) => element("span", {}, text)));
  figure.replaceChildren(
    element("figcaption", {}, figure.querySelector("b"), ...legend),
    labels("values", [top, top / 2, 0].map(brief)),
    element("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": true }, grid, ...paths),
    labels("times", [span < 120 ? `${Math.round(span)} s ago` : `${Math.round(span / 60)} min ago`, "now"]),
  );
}

function drawCharts() {
  const tiles = document.getElementById("tiles");
  if (!tiles) return;
  const samples = record(tiles);
  for (const figure of document.querySelectorAll("[data-chart]")) draw(figure, samples);
}

let pressing = false;

// Nothing is taken from under a click, a selection or the keyboard's focus.
function isInUse(part) {
  const selection = getSelection();
  return pressing || part.querySelector(":focus-visible") || (!selection.isCollapsed && selection.containsNode(part, true));
}

function renew(page) {
  for (const part of document.querySelectorAll("[data-live]")) {
    const newer = page.getElementById(part.id);
    if (newer && !newer.isEqualNode(part) && !isInUse(part)) part.replaceWith(newer);
  }
  drawCharts();
}

// Returns what keeps the page from being fresh, if anything.
async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (page.body.dataset.refresh !== "parts") {
    return page.getElementById("problem")?.textContent ?? `the server answered ${response.status}`;
  }
  if (document.body.dataset.refresh === "whole") location.reload();
  else renew(page);
}

async function keepFresh() {
  if (!document.hidden) {
    const problem = await refresh().catch(() => "the server does not answer");
    const stale = document.getElementById("stale");
    stale.hidden = !problem || document.body.dataset.refresh === "whole";
    stale.textContent = problem ? `This page is out of date: ${problem}` : "";
  }
  setTimeout(keepFresh, REFRESH_MS);
}

addEventListener("pointerdown", () => (pressing = true));
for (const type of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(type, () => (pressing = false));
addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// A notice is for once, and not for a reload or a copied link.
const address = new URL(location.href);
if (address.searchParams.has("did")) {
  history.replaceState(null, "", address.search.replace(/\b(count|did)=\w+&/g, ""));
}

drawCharts();
if (document.body.dataset.refresh) setTimeout(keepFresh, REFRESH_MS / 2);
