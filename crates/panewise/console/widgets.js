// The parts that several pages are made of.

import { h } from "./dom.js";
import { whole } from "./format.js";

/** In the order of the server's counts. */
export const ROUTES = {
  summary: { name: "Views", meaning: "Answered from views" },
  mixed: { name: "Mixed", meaning: "Answered from views, with some raw data" },
  raw: { name: "Raw", meaning: "Computed from raw data" },
  origin: { name: "Origin", meaning: "Forwarded to the origin" },
};
export const LANGUAGES = { promql: "PromQL", sql: "SQL", clickhouse: "ClickHouse", elastic: "Search" };

export const isAccelerated = (route) => route === "summary" || route === "mixed";
export const badge = (tone, text, title) => h(`span.badge.${tone}`, { title }, text);
export const routeBadge = (route) => ROUTES[route] && badge(route, ROUTES[route].name, ROUTES[route].meaning);
export const link = (page, parameters) => `#/${page}?${new URLSearchParams(parameters)}`;

export const page = (title, lead, ...body) => [h("header.heading", h("h1", title), h("p", lead)), body];
export const card = (title, aside, ...body) => h("section.card", h("header", h("h2", title), aside), body);
export const empty = (title, advice) => h(".empty", h("strong", title), h("p", advice));
export const notice = (tone, ...body) => h(`.notice.${tone}`, body);
export const legend = (items) => h("ul.legend", items.map(([tone, ...text]) => h(`li.${tone}`, h("i.swatch"), text)));

export function stat(label, value, note, extra) {
  return h("section.card.stat", h("h2", label), h(".value", value), extra, h("p", note));
}

/** Takes a tone and a share for each part. */
export function meter(parts) {
  const shown = parts.filter(([, share]) => share > 0);
  return h(".meter", shown.map(([tone, share]) => h(`i.${tone}`, { style: { width: `${Math.min(share, 1) * 100}%` } })));
}

export function facts(pairs) {
  return h("dl.facts", pairs.filter(Boolean).map(([name, value]) => h("", h("dt", name), h("dd", value))));
}

/** A heading is `[text, class]`. */
export function table(headings, rows) {
  const head = headings.map(([text, kind = ""]) => h(`th.${kind}`, { scope: "col" }, text));
  return h(".scroller", h("table", h("thead", h("tr", head)), h("tbody", rows)));
}

export function searchField(label, value, onchange) {
  const oninput = (event) => onchange(event.target.value.trim().toLowerCase());
  return h("input", { type: "search", placeholder: label, "aria-label": label, value, spellcheck: "false", oninput });
}

/** Radio buttons, so that arrow keys move between them. Takes a value and a text for each. */
export function segmented(label, choices, chosen, onchange) {
  const buttons = choices.map(([value, text]) => {
    const input = h("input", { type: "radio", name: label, checked: value === chosen, onchange: () => onchange(value) });
    return h("label", input, h("span", text));
  });
  return h(".segmented", { role: "radiogroup", "aria-label": label }, buttons);
}

export function showMore(hidden, key, onclick) {
  return hidden > 0 && h("button.more", { type: "button", "data-key": key, onclick }, `Show more (${whole(hidden)} left)`);
}

const TOKEN = /("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|\b(\d[\d.]*(?:ms|[smhdwy])?)\b|\b([a-z_]\w*(?= ?\()|[A-Z]{2,}\b)/;

/** A query, with its strings, numbers and calls coloured. */
export function code(text) {
  const kinds = [null, "string", "number", "call"];
  return h("code", text.split(TOKEN).map((part, at) => (part && kinds[at % 4] ? h(`span.token-${kinds[at % 4]}`, part) : part)));
}

/** The start of a query on one line. A search comes with its index, in the form of a workload's. */
export const preview = (text) => h(".clipped", code(text.replace(/^\{"index":"([^"]*)","body":/, "$1 ")));

export function refusals(refused) {
  const items = refused.map(({ id, view, reason }) => h("li", h("code", id && `${id} `, view), h("span", `Refused: ${reason}.`)));
  return h("ul.refusals", items);
}

/** How a query is cut up, and which view has each part. */
export function explanation({ leaves, reason }) {
  const parts = leaves.map(({ aggregation, served_by: view, refused }) => {
    const name = view?.id ? h("a.badge.summary", { href: link("plan", { view: view.id }), "data-key": aggregation }, `View ${view.id}`) : badge("summary", "View");
    const supply = view ? [name, h("code", view.view)] : badge("raw", "No view");
    return h("li", h("code", aggregation), h(".supply", supply), refused.length > 0 && refusals(refused));
  });
  const verdict = reason ?? "Views hold all that it needs.";
  return h(".explanation", h("p", verdict), parts.length > 0 && h("ol", parts));
}
