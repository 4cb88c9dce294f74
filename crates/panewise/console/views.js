// What each view holds over time, and what has been done to keep it so.

import { get, keepRefreshing } from "./api.js";
import { fill, h } from "./dom.js";
import { DAY, HOUR, NONE, bytes, counted, duration, moment, percent, seconds, shape, sum, tick, ticks, whole } from "./format.js";
import { badge, card, empty, legend, link, page, preview, searchField, segmented, showMore, table } from "./widgets.js";

const RANGES = [HOUR, 3 * HOUR, DAY, 7 * DAY, 30 * DAY];
const VIEWS_AT_ONCE = 50;
const EVENTS_AT_ONCE = 20;
/** Later ones are drawn over earlier ones. */
const LAYERS = [["wanted", "missing", "Not filled"], ["outdated", "warn", "Outdated"], ["complete", "summary", "Complete"]];

const overlap = ([a, b], [c, d]) => Math.max(0, Math.min(b, d) - Math.max(a, c));

/** Those of the plan by their numbers, then the others, finest first. */
const number = (view) => Number(view.id?.slice(1) ?? Number.MAX_SAFE_INTEGER);
const inOrder = (a, b) => number(a) - number(b) || (a.shape.width_ms ?? 0) - (b.shape.width_ms ?? 0) || a.view.localeCompare(b.view);

function status({ wanted, complete, is_kept_up: isKeptUp, lag_secs: lag }) {
  const needed = sum(wanted.map(([start, end]) => end - start));
  const held = sum(wanted.flatMap((span) => complete.map((other) => overlap(span, other))));
  if (!needed) return badge("plain", complete.length ? "Idle" : "No data");
  if (held >= needed) return badge("good", "Complete");
  if (!isKeptUp) return badge("plain", "On demand", "It is brought up to date when it is read or refreshed.");
  const share = percent(Math.floor((held / needed) * 100) / 100);
  return badge(lag > 60 ? "warn" : "mixed", `${share} filled`, lag > 0 && `It trails the newest data by ${seconds(lag)}.`);
}

function timeline(view, [start, end]) {
  const share = (time) => `${(time / (end - start)) * 100}%`;
  const parts = LAYERS.flatMap(([layer, tone, name]) => view[layer].filter((span) => overlap(span, [start, end]) > 0).map((span) => {
    const style = { left: share(Math.max(span[0] - start, 0)), width: share(overlap(span, [start, end])) };
    return h(`i.${tone}`, { style, title: `${name}: ${moment(span[0])} to ${moment(span[1])}` });
  }));
  const held = view.complete.map((span) => `${moment(span[0])} to ${moment(span[1])}`).slice(0, 3).join(", ");
  return h(".timeline", { role: "img", "aria-label": held ? `Complete from ${held}` : "Nothing is complete" }, parts);
}

function coverage(views, range) {
  const [start, end] = range;
  const labels = ticks(start, end, 6).map((time) => [time, (time - start) / (end - start)]).filter(([, share]) => share > 0.04 && share < 0.96);
  const axis = h(".axis", { "aria-label": "Coverage" }, labels.map(([time, share]) => h("span", { style: { left: `${share * 100}%` } }, tick(time))));
  const rows = views.map((view) => h("tr",
    h("td", { title: view.view },
      h(".clipped", view.id && h("a.id", { href: link("plan", { view: view.id }), "data-key": view.id }, view.id), h("strong", view.shape.source.replace(/^\((.*)\)$/s, "$1"))),
      view.shape.kind ? h(".clipped.aside", shape(view.shape)) : preview(view.view)),
    h("td", timeline(view, range)),
    h("td", status(view)),
    h("td.number", whole(view.groups)),
    h("td.number", bytes(view.memory_bytes))));
  return table([["View", "third"], [axis], ["State", "narrow"], ["Groups", "number"], ["Memory", "number"]], rows);
}

function history(events) {
  const rows = events.map(({ time, view, what, secs, detail, error }) => h("tr",
    h("td", moment(time)),
    h("td", badge(error ? "bad" : secs === null ? "plain" : "good", error ? `failed ${what}` : what)),
    h("td", h(".clipped", { title: view }, h("code", view))),
    h("td.aside", error ?? detail),
    h("td.number", secs === null ? NONE : seconds(secs))));
  return table([["Time", "narrow"], ["Event", "wide"], ["View"], ["Detail", "third"], ["Took", "number"]], rows);
}

export function views(_, left) {
  const [body, count] = [h(".stack"), h("span.aside.grow")];
  const chosen = { words: "", range: 3 * HOUR, views: VIEWS_AT_ONCE, events: EVENTS_AT_ONCE };
  let data;

  function render() {
    if (!data) return;
    const matches = (it) => `${it.id ?? ""} ${it.view}`.toLowerCase().includes(chosen.words);
    const views = data.views.filter(matches).sort(inOrder);
    const events = data.events.filter(matches);
    const more = (name, all, step) => showMore(all.length - chosen[name], name, () => choose(name)(chosen[name] + step));
    count.textContent = `${counted(views.length, "view")}, ${bytes(sum(views.map((view) => view.memory_bytes)))}`;
    const cards = [
      card("Coverage", legend(LAYERS.map(([, tone, name]) => [tone, name]).reverse()),
        views.length ? coverage(views.slice(0, chosen.views), [data.now - chosen.range, data.now]) : empty("No views", "Views are made for the queries that repeat."),
        more("views", views, VIEWS_AT_ONCE)),
      card("Refresh history", null,
        events.length ? history(events.slice(0, chosen.events)) : empty("Nothing yet", "Fills, refreshes and changes of plan are listed here."),
        more("events", events, 4 * EVENTS_AT_ONCE)),
    ];
    cards.forEach((it) => it.classList.add("flush"));
    fill(body, cards);
  }

  const choose = (name) => (value) => {
    chosen[name] = value;
    render();
  };
  keepRefreshing(left, async () => {
    data = await get("views");
    render();
  });
  const toolbar = h(".toolbar", searchField("Find a view", "", choose("words")), count, segmented("Range", RANGES.map((it) => [it, duration(it)]), chosen.range, choose("range")));
  return page("Views", "Only complete stretches are ever read. Whatever a view lacks comes from raw data.", toolbar, body);
}
