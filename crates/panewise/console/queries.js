// The queries that were asked, by dashboard and panel.

import { canCompare } from "./answers.js";
import { get, keepRefreshing, now, server } from "./api.js";
import { fill, h } from "./dom.js";
import { exploreLink } from "./explore.js";
import { NONE, age, bound, counted, duration, percent, ratio, seconds, sum, whole } from "./format.js";
import { LANGUAGES, code, empty, explanation, facts, isAccelerated, meter, page, preview, routeBadge, searchField, segmented, showMore, table } from "./widgets.js";

/** Dashboards open by themselves until this many rows show. */
const ROWS_AT_FIRST = 100;
const ROWS_AT_ONCE = 50;
const DASHBOARDS_AT_ONCE = 30;
const HEADINGS = [["Panel and query"], ["Route", "narrow"], ["With views", "number"], ["Without", "number"], ["Speed-up", "number"], ["Error", "number"], ["Requests", "number"]];

export const FIRST_STEP = "Point a Grafana data source at Panewise, and open a dashboard.";

export const latency = (entry) => (isAccelerated(entry.route) ? entry.secs_with_views : entry.secs_without_views) ?? 0;
export const panelName = ({ source, language, text }) =>
  source.panel ?? (source.panel_id ? `Panel ${source.panel_id}` : text ? `${LANGUAGES[language]} query` : "Requests whose text is not kept");
export const dashboardName = ({ source, from_console }) =>
  source.dashboard ?? source.dashboard_uid ?? (from_console ? "This console" : "Not from a dashboard");

const ORDERS = {
  panel: (a, b) => (Number(a.source.panel_id) || 0) - (Number(b.source.panel_id) || 0) || (a.text > b.text) - (a.text < b.text),
  slowest: (a, b) => latency(b) - latency(a),
  busiest: (a, b) => b.answers - a.answers,
};

function details(entry) {
  const about = facts([
    ["Language", LANGUAGES[entry.language]],
    entry.step && ["Range", `${duration(entry.end - entry.start)}, every ${duration(entry.step)}`],
    ["Accelerated", `${whole(entry.accelerated)} of ${counted(entry.answers, "request")}`],
    ["Last asked", `${age(now() - entry.last_seen)} ago`],
  ]);
  const actions = entry.is_whole && server.languages.includes(entry.language) && [exploreLink(entry, "run", "Open in Explore"), canCompare() && exploreLink(entry, "compare", "Compare with raw")];
  const left = h("", entry.text && h("pre", code(entry.text.trim())), explanation(entry));
  return h("tr.details", h("td", { colspan: HEADINGS.length }, h(".split", left, h("", about, h(".toolbar", actions)))));
}

function row(entry, above, isOpen, toggle) {
  const { route, secs_with_views: fast, secs_without_views: slow, is_estimate: isEstimate } = entry;
  const roughly = isEstimate ? "≈ " : "";
  const title = isEstimate ? "The planner's estimate. Compare with raw to measure it." : null;
  const name = h("button.disclosure", { type: "button", "aria-expanded": String(isOpen), "data-key": entry.id }, panelName(entry));
  const isSamePanel = entry.source.panel_id && entry.source.panel_id === above?.source.panel_id;
  return h(isSamePanel ? "tr.query.further" : "tr.query", { onclick: () => getSelection().type !== "Range" && toggle() },
    h("td", name, !isOpen && [preview(entry.text), entry.reason && h(`p.reason.${route}`, entry.reason)]),
    h("td", routeBadge(route)),
    h("td.number", seconds(fast)),
    h("td.number", { title }, roughly, seconds(slow)),
    h("td.number", { title }, isAccelerated(route) && fast && slow ? h(slow > fast ? "b.gain" : "span", roughly, ratio(slow / fast)) : NONE),
    h("td.number", bound(entry.error_bound)),
    h("td.number", whole(entry.answers)));
}

function byDashboard(entries) {
  const groups = Map.groupBy(entries, (entry) => entry.source.dashboard_uid ?? dashboardName(entry));
  const dashboards = [...groups].map(([key, entries]) => ({ key, entries, name: dashboardName(entries[0]), isNamed: Boolean(entries[0].source.dashboard_uid) }));
  return dashboards.sort((a, b) => b.isNamed - a.isNamed || a.name.localeCompare(b.name));
}

export function queries(parameters, left) {
  const [list, count] = [h(".stack"), h("span.aside.grow", { role: "status" })];
  const chosen = { words: parameters.get("find")?.toLowerCase() ?? "", routes: parameters.get("routes") ?? "all", order: "panel", dashboards: DASHBOARDS_AT_ONCE };
  /** What the reader has set: how many rows of each dashboard show, and the details that are open. */
  const [rowsShown, opened] = [new Map(), new Map()];
  let entries = null;

  const load = (id) => get(`queries/${id}`).then((entry) => opened.has(id) && opened.set(id, entry), () => opened.delete(id));

  async function toggle(id) {
    if (!opened.delete(id)) {
      opened.set(id, null);
      await load(id);
    }
    render();
  }

  function dashboard({ key, name, entries }, shown) {
    const show = (rows) => () => (rowsShown.set(key, rows), render());
    const answers = sum(entries.map((it) => it.answers));
    const share = sum(entries.map((it) => it.accelerated)) / answers;
    const title = h("button.disclosure", { type: "button", "aria-expanded": String(shown > 0), "data-key": `dashboard ${key}`, onclick: show(shown ? 0 : ROWS_AT_ONCE) }, name);
    const head = h("header", h("h2", title), h("span.aside.grow", counted(entries.length, "query", "queries")), h("span.aside", `${percent(share)} accelerated`), meter([["summary", share]]));
    const rows = entries.slice(0, shown).map((it, at) => [row(it, entries[at - 1], opened.has(it.id), () => toggle(it.id)), opened.get(it.id) && details(opened.get(it.id))]);
    return h("section.card.flush.dashboard", head, shown > 0 && [table(HEADINGS, rows), showMore(entries.length - shown, `more ${key}`, show(shown + ROWS_AT_ONCE))]);
  }

  function render() {
    if (!entries) return;
    const { words, routes, order } = chosen;
    const matches = (it) => (routes === "all" || isAccelerated(it.route) === (routes === "accelerated")) && words.split(/\s+/).every((word) => it.words.includes(word));
    const matching = entries.filter(matches).sort((a, b) => ORDERS[order](a, b) || (a.id > b.id) - (a.id < b.id));
    const dashboards = byDashboard(matching);
    if (order !== "panel") dashboards.sort((a, b) => ORDERS[order](a.entries[0], b.entries[0]));
    let room = ROWS_AT_FIRST;
    const cards = dashboards.slice(0, chosen.dashboards).map((it) => {
      const usual = room > 0 ? ROWS_AT_ONCE : 0;
      room -= Math.min(usual, it.entries.length);
      return dashboard(it, rowsShown.get(it.key) ?? usual);
    });
    const total = counted(entries.length, "query", "queries");
    const counts = matching.length === entries.length ? total : `${whole(matching.length)} of ${total}`;
    if (count.textContent !== counts) count.textContent = counts;
    const nothing = entries.length
      ? empty("No query matches", "Try other words, or all routes.")
      : empty("No queries yet", FIRST_STEP);
    const more = showMore(dashboards.length - chosen.dashboards, "dashboards", () => choose("dashboards")(chosen.dashboards + DASHBOARDS_AT_ONCE));
    fill(list, cards.length ? cards : h(".card", nothing), more);
  }

  const choose = (name) => (value) => {
    chosen[name] = value;
    render();
  };
  keepRefreshing(left, async () => {
    [entries] = await Promise.all([get("queries"), ...[...opened.keys()].map(load)]);
    for (const entry of entries) entry.words = `${dashboardName(entry)} ${panelName(entry)} ${entry.text}`.toLowerCase();
    render();
  });

  const toolbar = h(".toolbar",
    searchField("Find a dashboard, panel or query", parameters.get("find"), choose("words")),
    count,
    segmented("Routes", [["all", "All"], ["accelerated", "Accelerated"], ["slow", "Not accelerated"]], chosen.routes, choose("routes")),
    segmented("Order", [["panel", "By panel"], ["slowest", "Slowest"], ["busiest", "Busiest"]], chosen.order, choose("order")));
  return page("Queries", "How each panel is answered, what views save it, and why some are still slow.", toolbar, list);
}
