// Runs a query, shows its answer and how it was found, and compares it with the raw one.

import { ask, canCompare, compare, entryOf, questionOf } from "./answers.js";
import { get, server, showTrouble } from "./api.js";
import { timeChart } from "./chart.js";
import { fill, h } from "./dom.js";
import { DAY, HOUR, MINUTE, bound, duration, exact, moment, ratio, seconds, whole } from "./format.js";
import { LANGUAGES, card, code, empty, explanation, isAccelerated, link, notice, page, preview, routeBadge, segmented, table } from "./widgets.js";

const LEAD = "Run a query as any client would, see how it was answered, and check it against raw data.";
const RANGES = [0, 15 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY];
const STEPS = [15e3, 30e3, MINUTE, 2 * MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR];
const USUAL_POINTS = 400;
const MOST_SERIES = 20;
const MOST_ROWS = 500;
const TONES = 10;
const HINTS = {
  promql: "sum by (job) (rate(http_requests_total[5m]))",
  sql: "SELECT region, count(*) FROM events WHERE ts >= now() - INTERVAL '1 hour' GROUP BY region",
  clickhouse: "SELECT region, count() FROM events WHERE ts >= now() - INTERVAL 1 HOUR GROUP BY region",
  elastic: '{"size": 0, "aggs": {"regions": {"terms": {"field": "region"}}}}',
};

/** What to do on arrival. Only a click in the console sets it, so that a pasted address runs nothing. */
let onArrival = null;

export function exploreLink(entry, action, label) {
  const href = link("explore", questionOf(entry));
  return h("a.button", { href, "data-key": `${action} ${entry.id}`, onclick: () => (onArrival = { href, action }) }, label);
}

const usualStep = (range) => STEPS.find((step) => range / step <= USUAL_POINTS) ?? Math.ceil(range / USUAL_POINTS / HOUR) * HOUR;

function choice(label, values, chosen, wording, onchange) {
  const options = [...new Set([...values, chosen])].sort((a, b) => a - b).map((value) => h("option", { value, selected: value === chosen }, wording(value)));
  return h("label.field", label, h("select", { "data-key": label, onchange: (event) => onchange(Number(event.target.value)) }, options));
}

function rowsTable({ columns, rows }) {
  const kinds = columns.map((_, at) => (rows.some((row) => typeof row[at] === "number") ? "number" : ""));
  const text = (value) => (typeof value === "number" ? exact(value) : typeof value === "string" ? value : JSON.stringify(value));
  const lines = rows.slice(0, MOST_ROWS).map((row) => h("tr", row.map((value, at) => h(`td.${kinds[at]}`, text(value)))));
  const note = rows.length > MOST_ROWS && h("p.footnote", `The first ${MOST_ROWS} of ${whole(rows.length)} rows.`);
  return h(".rows", { tabindex: 0, role: "group", "aria-label": "Rows" }, table(columns.map((name, at) => [name, kinds[at]]), lines), note);
}

/** The raw answer, if there is one, is dotted over it. */
function seriesChart({ series }, raw) {
  const chart = timeChart("The answer", 280);
  const drawn = series.filter((one) => one.points.length).slice(0, MOST_SERIES).map((one, at) => ({ ...one, tone: `series-${at % TONES}` }));
  const twins = (raw?.series ?? []).filter((one) => drawn.some(({ name }) => name === one.name)).map((one) => ({ ...one, tone: "twin", isQuiet: true }));
  const [start, end] = [Math.min(...drawn.map((one) => one.points[0][0])), Math.max(...drawn.map((one) => one.points.at(-1)[0]))];
  chart.show({ start, end, series: [...drawn, ...twins] });
  const notes = [twins.length > 0 && "The dots are the raw answer. ", series.length > MOST_SERIES && `These are ${MOST_SERIES} of ${whole(series.length)} series.`];
  return [chart.element, h("p.footnote", notes)];
}

function answerCard(answer, entry, raw) {
  const body = h("");
  const hasChart = answer.series?.some((one) => one.points.length > 1);
  const show = (form) => fill(body, form === "chart" ? seriesChart(answer, raw) : rowsTable(answer));
  if (answer.rows.length) show(hasChart ? "chart" : "table");
  else fill(body, empty("No data", "The query ran, and nothing matched it."));
  const secs = entry && (isAccelerated(answer.route) ? entry.secs_with_views : entry.secs_without_views);
  const about = [entry && seconds(secs), bound(answer.errorBound), answer.asOf && `as of ${moment(answer.asOf)}`].filter(Boolean);
  const forms = hasChart && segmented("Form", [["chart", "Chart"], ["table", "Table"]], "chart", show);
  const warnings = (answer.warnings ?? []).map((text) => notice("warn", text));
  return card("Answer", [routeBadge(answer.route), h("span.aside.grow", about.join(" · ")), forms], warnings, body);
}

function verdictNotice({ tone, title, text, examples, ours }, entry) {
  const [fast, slow] = [entry?.secs_with_views, entry?.secs_without_views];
  const times = isAccelerated(ours.route) && fast && slow && `${seconds(fast)} with views, ${seconds(slow)} without: ${ratio(slow / fast)}`;
  const listed = examples.length > 0 && h("ul", examples.map((example) => h("li", h("code", example))));
  return notice(`${tone}.verdict`, h("", h("strong", title), h("p", text), listed), times && h("b", times));
}

async function suggestions(language, choose) {
  const entries = (await get("queries")).filter((it) => it.language === language && it.is_whole && !it.from_console);
  const items = entries.sort((a, b) => b.answers - a.answers).slice(0, 6).map(({ id, source, text }) => {
    const onclick = () => get(`queries/${id}`).then((entry) => choose(questionOf(entry)), showTrouble);
    return h("li", h("button.item", { type: "button", onclick }, h("strong", source.panel ?? "Recent query"), preview(text)));
  });
  return items.length > 0 && card("Start from a recent query", null, h("ul.items", items));
}

export function explore(parameters, left) {
  if (!server.languages.length) {
    return page("Explore", LEAD, h(".card", empty(`A browser cannot speak to ${server.origin}`, "Ask with psql or any other client, and find the query under Queries.")));
  }
  const number = (name, usual) => (parameters.has(name) && Number(parameters.get(name)) >= 0 ? Number(parameters.get(name)) : usual);
  const language = server.languages.find((it) => it === parameters.get("language")) ?? server.languages[0];
  let question = { language, index: parameters.get("index") ?? "", range: number("range", HOUR), phase: number("phase", 0) };
  question.step = number("step", 0) || usualStep(question.range);
  const drafts = {};
  const [settings, results] = [h(".settings"), h(".results", { "aria-live": "polite" })];
  const editor = h("textarea", { "aria-label": "Query", rows: 3, spellcheck: "false" }, parameters.get("text") ?? "");
  let turn = 0;

  /** Shows what `work` gives, unless something else has been started meanwhile. */
  async function present(work) {
    const own = ++turn;
    results.ariaBusy = "true";
    const content = await work().catch((error) => notice("bad", h("strong", "The query failed"), h("p", error.message)));
    if (own !== turn || left.aborted) return;
    results.ariaBusy = null;
    fill(results, content);
  }

  function change(changes) {
    question = { ...question, ...changes };
    const { language, range, step, index } = question;
    editor.placeholder = HINTS[language];
    const ranges = choice("Range", RANGES, range, (it) => (it ? `Last ${duration(it)}` : "Instant"), (range) => change({ range, step: usualStep(range), phase: 0 }));
    const steps = range > 0 && choice("Step", STEPS, step, duration, (step) => change({ step, phase: 0 }));
    const indices = h("label.field", "Index", h("input", { value: index, placeholder: "all", oninput: (event) => (question.index = event.target.value) }));
    fill(settings, language === "promql" && [ranges, steps], language === "elastic" && indices);
  }

  function start(action) {
    const asked = { ...question, text: editor.value };
    if (!asked.text.trim()) return editor.focus();
    history.replaceState(null, "", link("explore", asked));
    present(async () => {
      const verdict = action === "compare" && (await compare(asked));
      const answer = verdict ? verdict.ours : await ask(asked);
      if (answer.done) return notice("good", answer.done);
      const entry = await entryOf(answer);
      return [verdict && verdictNotice(verdict, entry), answerCard(answer, entry, verdict.raw), entry && card("Explanation", null, explanation(entry))];
    });
  }

  function suggest() {
    const choose = ({ text, ...chosen }) => {
      editor.value = text;
      change(chosen);
      editor.focus();
      start("run");
    };
    present(() => suggestions(question.language, choose));
  }

  function switchTo(language) {
    drafts[question.language] = editor.value;
    editor.value = drafts[language] ?? "";
    change({ language });
    suggest();
  }

  editor.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    start(event.shiftKey ? "compare" : "run");
  });
  change({});
  // A link that was opened in another tab has never arrived here.
  if (onArrival?.href === location.hash) start(onArrival.action);
  else if (!editor.value) suggest();
  onArrival = null;

  const languages = segmented("Language", server.languages.map((it) => [it, LANGUAGES[it]]), language, switchTo);
  const actions = h(".toolbar",
    h("button.primary", { type: "button", onclick: () => start("run") }, "Run"),
    canCompare() && h("button", { type: "button", onclick: () => start("compare") }, "Compare with raw"),
    h("span.aside", h("kbd", "Ctrl"), " ", h("kbd", "Enter"), " runs; with ", h("kbd", "Shift"), " it compares"));
  const form = h("section.card.editor", h(".toolbar", languages, settings), editor, actions);
  return page("Explore", LEAD, form, results);
}
