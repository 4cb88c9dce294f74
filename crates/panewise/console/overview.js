// The first page: whether Panewise is right, what it saves, and what it costs.

import { canCompare, compare, questionOf } from "./answers.js";
import { get, keepRefreshing, now, server } from "./api.js";
import { timeChart } from "./chart.js";
import { fill, h } from "./dom.js";
import { MINUTE, NONE, age, bytes, counted, percent, seconds, short, sum, whole } from "./format.js";
import { FIRST_STEP, dashboardName, latency, panelName } from "./queries.js";
import { ROUTES, badge, card, empty, facts, isAccelerated, link, meter, notice, page, stat } from "./widgets.js";

/** Rates are taken over this many samples, which span a usual scrape or refresh. */
const SMOOTHING = 6;
const MOST_SLOW = 4;
const MOST_CHECKED = 5;

function rates(samples, count) {
  // The last sample is of this moment, and so of only a part of an interval.
  return samples.slice(1, samples.length > 2 ? -1 : 2).map((sample, at) => {
    const earlier = samples[Math.max(0, at + 1 - SMOOTHING)];
    return [sample.time, (count(sample) - count(earlier)) / Math.max((sample.time - earlier.time) / 1e3, 1)];
  });
}

function stats({ samples, estimated_saved_secs: estimated, memory_budget: budget, origin_counts: origin }) {
  const [first, last] = [samples[0], samples.at(-1)];
  const answers = last.answers.map((count, route) => count - first.answers[route]);
  const [all, accelerated] = [sum(answers), answers[0] + answers[1]];
  const period = last.time - first.time < 59 * MINUTE ? "since the start" : "in the last hour";
  const rate = (name) => rates(samples, (it) => it[name]).at(-1)?.[1] ?? 0;
  const used = last.memory_bytes / budget;
  const unit = (value, name) => [value, h("small", name)];
  return [
    stat(server.shadow ? "Would be accelerated" : "Accelerated", all ? percent(accelerated / all) : NONE,
      `${whole(accelerated)} of ${counted(all, "query", "queries")} ${period}`,
      meter(Object.keys(ROUTES).map((route, at) => [route, answers[at] / all]))),
    stat(server.shadow ? "Time that would be saved" : "Time saved", seconds(last.saved_secs),
      origin ? `Since the start; upkeep took the origin ${seconds(origin.fetch_secs)}`
        : estimated > 0 ? `Since the start; ${percent(estimated / last.saved_secs)} of it by estimate` : "Since the start, against measured raw times"),
    origin && !last.samples
      ? stat("Fills from the origin", unit(short(rate("fetches") * 60), "a minute"), "Writes go to the origin itself")
      : stat("Ingest", unit(short(rate("samples")), "samples/s"), `And ${short(rate("rows"))} rows/s into tables`),
    stat("Memory", bytes(last.memory_bytes), `${percent(used)} of the budget of ${bytes(budget)}`, meter([[used > 0.9 ? "warn" : "summary", used]])),
  ];
}

function slowest(entries) {
  const slow = entries.filter((it) => !isAccelerated(it.route) && !it.from_console).sort((a, b) => latency(b) * b.answers - latency(a) * a.answers);
  const items = slow.slice(0, MOST_SLOW).map((entry) => {
    const href = link("queries", { routes: "slow", find: entry.source.panel ?? entry.text.slice(0, 60) });
    const name = h("span.grow", h("strong", panelName(entry)), h("span.aside", ` · ${dashboardName(entry)}`));
    return h("li", h("a.item", { href, "data-key": entry.id }, h(".line", name, h("b", seconds(latency(entry)))), h("p", entry.reason)));
  });
  const nothing = entries.length ? empty("Nothing is left", "Every query is answered from views.") : empty("No queries yet", FIRST_STEP);
  const all = slow.length > 0 && h("a", { href: link("queries", { routes: "slow" }), "data-key": "slow" }, `All ${whole(slow.length)}`);
  return card("Not accelerated", all, items.length ? h("ul.items", items) : nothing);
}

function condition({ health, origin_counts: counts, series, disk_bytes: disk, views, fill_lag_secs: lag, started }) {
  const own = [["Views", whole(views)], ["Fill lag", seconds(lag)], ["Running for", age(now() - started)]];
  if (!health) {
    return card("Storage", h("span.aside", "No origin"), facts([["Series", whole(series)], ["On disk", bytes(disk)], ["Raw data", server.raw_data_retained ? "Kept here" : "Not kept"], ...own]));
  }
  const { address, replicas, secs, error } = health;
  const answer = [h("code", address), error ? badge("bad", "Failing") : badge("good", `Answers in ${seconds(secs)}`)];
  const fills = [replicas > 1 && ["Replicas", replicas], ["Fills", whole(counts.fetches)], ["Failures", whole(counts.failed_fetches)]];
  return card("Origin", null, facts([answer]), error && notice("bad", error), facts([...fills, ...own]));
}

/** Compares the busiest accelerated queries with raw data, one after the other, when it is asked to. */
function spotCheck(busiest, left) {
  const results = h("", { "aria-live": "polite" });
  let isRunning = false;
  const onclick = async () => {
    if (isRunning) return;
    isRunning = true;
    const lines = [];
    for (const entry of busiest()) {
      if (left.aborted) break;
      fill(results, facts([...lines, [panelName(entry), "Comparing…"]]));
      const failed = (error) => ({ tone: "warn", title: "Not compared", text: error.message });
      const { tone, title, text } = await get(`queries/${entry.id}`).then((it) => compare(questionOf(it))).catch(failed);
      lines.push([panelName(entry), badge(tone, title, text)]);
    }
    fill(results, lines.length ? facts(lines) : h("p.aside", "No query has been answered from views yet."));
    isRunning = false;
  };
  return [results, h("button", { type: "button", onclick }, "Check the busiest queries now")];
}

function audits(counts) {
  if (!counts) {
    const text = server.raw_data_retained ? "Any answer from views can be checked against the raw data that is stored here." : "No raw data is kept to check answers against.";
    return h("p.aside", text);
  }
  const { audits, mismatches } = counts;
  const outcome = mismatches ? badge("bad", `${whole(mismatches)}, withdrawn`) : audits ? badge("good", "None") : NONE;
  return facts([["Compared with the origin's", counted(audits, "answer")], ["Mismatches", outcome]]);
}

export function overview(_, left) {
  const [notices, figures, slow, state, audited] = [h(".stack"), h(".stats"), h(""), h(""), h("")];
  const [traffic, saving] = [timeChart("Queries a second", 190), timeChart("Time saved", 190)];
  let entries = [];
  const busiest = () => {
    const served = entries.filter((it) => isAccelerated(it.route) && it.is_whole && !it.from_console).sort((a, b) => b.answers - a.answers);
    // Each language has its turn, since each has its own way to the views.
    const turns = [...Map.groupBy(served, (it) => it.language).values()].flatMap((all) => [...all.entries()]);
    return turns.sort(([a], [b]) => a - b).slice(0, MOST_CHECKED).map(([, entry]) => entry);
  };

  keepRefreshing(left, async () => {
    let data;
    [data, entries] = await Promise.all([get("overview"), get("queries")]);
    fill(notices,
      server.shadow && notice("warn", "This is a trial: every reply is the origin's. Routes and times show what views would have given."),
      data.lacks_directory && notice("bad", "The data directory is not open, so every request is forwarded. The log says why."));
    fill(figures, stats(data));
    fill(slow, slowest(entries));
    fill(state, condition(data));
    fill(audited, audits(data.origin_counts));
    const { samples } = data;
    const span = { start: Math.min(samples[1]?.time ?? Infinity, samples.at(-1).time - MINUTE), end: samples.at(-1).time, isStacked: true };
    const routes = Object.entries(ROUTES).map(([tone, { name }], at) => ({ tone, name, points: rates(samples, (it) => it.answers[at]), total: samples.at(-1).answers[at] }));
    traffic.show({ ...span, end: routes[0].points.at(-1)?.[0] ?? span.end, series: routes.filter((it) => it.total) });
    saving.show({ ...span, format: seconds, series: [{ tone: "summary", name: "Since the start", points: samples.slice(1).map((it) => [it.time, it.saved_secs]) }] });
  });

  return page("Overview", "What views answer, what that saves, and whether the answers hold.", notices, figures,
    h(".halves", card("Queries a second", null, traffic.element), card("Time saved", null, saving.element)),
    h(".thirds", slow, state, card("Audits", null, audited, canCompare() && spotCheck(busiest, left))));
}
