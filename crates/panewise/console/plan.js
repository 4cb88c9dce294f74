// The running plan: which views each source fills, and which queries read them.

import { get, server, showTrouble } from "./api.js";
import { fill, h } from "./dom.js";
import { bytes, counted, monthly, percent, ratio, seconds, shape, sum, whole } from "./format.js";
import { graph } from "./graph.js";
import { card, code, empty, facts, meter, page, refusals, searchField, stat } from "./widgets.js";

const LEAD = "The cheapest set of shared views for the whole workload, and the alternatives that were refused.";
const VIEWS_A_PAGE = 24;
/** Further readers of a view share one node. */
const MOST_READERS = 6;
const MOST_LISTED = 30;
const MOST_REFUSALS = 8;
const SUPPLIES = { view: "from", view_and_raw_edges: "with raw edges, from", raw_data: "from raw data", head: "from the head", unavailable: "is refused: no view, and no raw data" };

/** What stands between a source and its readers: each view, and a scan for those that have none. */
function suppliers({ plan, texts }, asked) {
  const panels = new Map(asked.filter((it) => it.source.panel).map((it) => [it.text, it.source.panel]));
  const all = new Map(plan.views.map((view) => [view.id, { key: `view ${view.id}`, source: view.source, view, readers: [] }]));
  for (const query of plan.queries) {
    query.text = texts[query.name] ?? texts[query.name.replace(/ at step \S+$/, "")] ?? "";
    query.title = /^learned [0-9a-f]{12}/.test(query.name) && query.text ? (panels.get(query.text) ?? query.text) : query.name;
    query.zoom = query.name.match(/ (at step \S+)$/)?.[1];
    query.words = `${query.name} ${query.title} ${query.text}`.toLowerCase();
    for (const { view, source } of query.leaves) {
      const key = view ?? `scan ${source}`;
      if (!all.has(key)) all.set(key, { key, source, readers: [] });
      if (all.get(key).readers.at(-1) !== query) all.get(key).readers.push(query);
    }
  }
  return [...Map.groupBy(all.values(), (it) => it.source).values()].flat();
}

const speedUp = (query) => ratio(query.latency_ms_without_views / query.latency_ms);

function picture(shown) {
  const [nodes, edges] = [new Map(), []];
  const node = (key, column, tone, title, note) => nodes.get(key) ?? nodes.set(key, { key, column, tone, title, note }).get(key);
  for (const { key, source, view, readers } of shown) {
    const tone = view ? "summary" : "raw";
    const from = node(`source ${source}`, 0, "source", source, "");
    const middle = view ? node(key, 1, tone, `${view.id} · ${bytes(view.memory_bytes)}`, shape(view)) : node(key, 1, tone, server.origin ? "The origin" : "Raw data", "No view");
    const isFed = shown.some((it) => it.view && it.view.id === view?.filled_from);
    edges.push({ from, to: middle, tone: isFed ? "unseen" : tone });
    const named = readers.length > MOST_READERS ? readers.slice(0, MOST_READERS - 1) : readers;
    for (const query of named) {
      const note = query.zoom ? `zoomed out, ${query.zoom}` : query.views.length ? `about ${speedUp(query)} less work a read` : "no view";
      edges.push({ from: middle, to: node(`query ${query.name}`, 2, "reader", query.title, note), tone });
    }
    if (named.length < readers.length) edges.push({ from: middle, to: node(`more ${key}`, 2, "reader", `${whole(readers.length - named.length)} more queries`, ""), tone });
  }
  for (const { key, view } of shown.filter((it) => nodes.has(`view ${it.view?.filled_from}`))) {
    edges.push({ from: nodes.get(`view ${view.filled_from}`), to: nodes.get(key), tone: "summary" });
  }
  return [[...nodes.values()], edges];
}

function inspect(key, { plan, reasons, held, all }, select) {
  const [kind, name] = key.replace(/^more /, "").split(/ (.*)/s);
  const jump = (key, text) => h("button.link", { type: "button", onclick: () => select(key) }, text);
  const part = (title, ...body) => [h("h3", title), body];
  const listed = (title, items) => items.length > 0 && part(title, h("ul.names", items.slice(0, MOST_LISTED).map((it) => h("li", it))),
    items.length > MOST_LISTED && h("p.aside", `And ${whole(items.length - MOST_LISTED)} more, which a search finds.`));
  const readersOf = (queries) => listed("Read by", queries.map((query) => jump(`query ${query.name}`, query.title)));
  const refused = (queries) => {
    const distinct = new Map(queries.flatMap((query) => query.rejected).map((it) => [it.view, { ...it, reason: reasons[it.reason] }]));
    return part("Refused alternatives", distinct.size ? refusals([...distinct.values()].slice(0, MOST_REFUSALS)) : h("p.aside", "No other view came close."));
  };

  if (kind === "query") {
    const query = plan.queries.find((it) => it.name === name);
    const times = [["A read, by estimate", seconds(query.latency_ms / 1e3)], ["Without views", seconds(query.latency_ms_without_views / 1e3)]];
    const leaves = query.leaves.map(({ aggregation, view, supply }) => [h("code", aggregation), ` ${SUPPLIES[supply]} `, view && jump(`view ${view}`, view)]);
    return card(query.name, null, query.text && h("pre", code(query.text)), facts(times), listed("Reads", leaves), refused([query]));
  }
  if (kind === "source") {
    const views = plan.views.filter((view) => view.source === name);
    const total = (figure) => sum(views.map((view) => view[figure]));
    const figures = [["Its views cost", `${monthly(total("cost_per_second"))} a month`], ["Memory", bytes(total("memory_bytes"))], ["Disk", bytes(total("disk_bytes"))]];
    return card(name, null, facts(figures), listed("Views", views.map((view) => [jump(`view ${view.id}`, view.id), ` ${shape(view)}`])));
  }
  const { view, readers, source } = all.find((it) => it.key === `${kind} ${name}`);
  if (!view) return card(`Raw data of ${source}`, null, h("p.aside", "No view for these queries would save more than it costs, within the memory budget."), readersOf(readers), refused(readers));
  const actual = held.get(view.id);
  const figures = facts([
    ["Cost", `${monthly(view.cost_per_second)} a month`],
    ["Upkeep", `${seconds(view.vcpus)} of CPU a second`],
    ["Groups", [actual && `${whole(actual.groups)} now, `, `${whole(view.groups)} planned`]],
    ["Memory", [actual && `${bytes(actual.memory_bytes)} now, `, `${bytes(view.memory_bytes)} planned`]],
    !server.origin && ["Disk, when full", bytes(view.disk_bytes)],
    view.filled_from && ["Filled from", jump(`view ${view.filled_from}`, view.filled_from)],
  ]);
  const unfit = plan.queries.flatMap((query) => query.rejected.filter((it) => it.id === view.id).map((it) => [jump(`query ${query.name}`, query.title), `: ${reasons[it.reason]}.`]));
  return card(`View ${view.id}`, null, h("pre", h("code", `${source}\n${shape(view)}`)), figures, readersOf(readers), refused(readers), listed("Does not serve", unfit));
}

function stats(plan) {
  const served = plan.queries.filter((query) => query.views.length).length;
  const shared = plan.views.filter((view) => view.readers.length > 1).length;
  return [
    stat("Queries with views", [whole(served), h("small", `of ${whole(plan.queries.length)}`)], "Declared and learned", meter([["summary", served / plan.queries.length]])),
    stat("Views", whole(plan.views.length), `${whole(shared)} shared; chosen from ${counted(plan.candidates, "candidate")}`),
    stat("Estimated cost", [monthly(plan.cost_per_second), h("small", "a month")],
      server.origin ? "Each is filled only while it pays" : `${monthly(plan.cost_per_second_without_views)} without views`),
    stat("Planned memory", bytes(plan.memory_bytes), plan.optimality_gap ? `Within ${percent(plan.optimality_gap)} of the cheapest choice` : "No choice of these candidates is cheaper"),
  ];
}

export function plan(parameters, left) {
  if (!server.has_planner) {
    const advice = ["Each query that repeats has a view of its own, for as long as that spares the origin time. ", h("a", { href: "#/views" }, "See the views"), "."];
    return page("Plan", LEAD, h(".card", empty(`In front of ${server.origin}, views are not shared`, advice)));
  }
  const [figures, canvas, inspector, pager] = [h(".stats"), h(".card.board"), h("aside.inspector", { "aria-label": "The chosen node", tabindex: -1 }), h(".toolbar.pager")];
  let data, drawn, chosen, words = "", first = 0, drawings = 0;

  function select(key) {
    const hadFocus = inspector.contains(document.activeElement);
    chosen = key;
    drawn?.mark(key);
    fill(inspector, inspect(key, data, select));
    if (hadFocus) inspector.focus();
  }

  async function draw() {
    if (!data) return;
    const narrowed = (it) => {
      const own = `${it.source} ${it.view ? `${it.view.id} ${shape(it.view)}` : "raw"}`.toLowerCase();
      const readers = it.readers.filter((query) => query.words.includes(words));
      return own.includes(words) ? [it] : readers.length ? [{ ...it, readers }] : [];
    };
    const [matching, drawing] = [data.all.flatMap(narrowed), ++drawings];
    const shown = matching.slice(first, first + VIEWS_A_PAGE);
    const turn = (text, to) => h("button", { type: "button", "data-key": text, disabled: to < 0 || to >= matching.length, onclick: () => (([first, chosen] = [to, null]), draw().catch(showTrouble)) }, text);
    fill(pager, matching.length > VIEWS_A_PAGE && [h("span.aside", `${first + 1}–${first + shown.length} of ${whole(matching.length)}`), turn("Previous", first - VIEWS_A_PAGE), turn("Next", first + VIEWS_A_PAGE)]);
    if (!shown.length) {
      const nothing = data.all.length ? empty("Nothing matches", "Try a source, a key or a query's name.") : empty("No plan yet", "Views are planned for the queries that repeat, and for those of a workload file.");
      fill(inspector);
      return fill(canvas, nothing);
    }
    const made = await graph(["Sources", "Views", "Queries"], ...picture(shown), select);
    if (drawing !== drawings || left.aborted) return;
    drawn = made;
    fill(canvas, made.element);
    select(chosen ?? (shown.slice(0, 3).find((it) => it.readers.length > 1) ?? shown[0]).key);
  }

  async function load() {
    const [running, { views }, asked] = await Promise.all([get("plan"), get("views"), get("queries")]);
    showTrouble(null);
    data = { ...running, all: suppliers(running, asked), held: new Map(views.map((view) => [view.id, view])) };
    const wanted = data.all.findIndex((it) => it.key === `view ${parameters.get("view")}`);
    [chosen, first] = [data.all[wanted]?.key, words ? 0 : Math.floor(Math.max(wanted, 0) / VIEWS_A_PAGE) * VIEWS_A_PAGE];
    fill(figures, stats(running.plan));
    await draw();
    if (wanted >= 0) canvas.querySelector("[aria-pressed=true]")?.focus();
  }

  load().catch(showTrouble);
  const search = searchField("Find a source, view or query", "", (typed) => {
    [words, first, chosen] = [typed, 0, null];
    draw().catch(showTrouble);
  });
  const reload = h("button", { type: "button", onclick: () => load().catch(showTrouble) }, "Reload");
  return page("Plan", LEAD, figures, h(".toolbar", search, h("span.grow"), pager, reload), h(".planner", canvas, inspector));
}
