// Asks the public query endpoints, brings their replies into one form, and compares two of them.
//
// A question has a `language` and a `text`; a search also an `index`, and a PromQL range query a
// `range`, a `step` and a `phase` in milliseconds.

import { get, now, send, server } from "./api.js";
import { MINUTE, bound, counted, exact, moment, percent } from "./format.js";
import { isAccelerated } from "./widgets.js";

const ROUNDING = 1e-9;
/** Below this size the tolerance stops shrinking: a difference of equal sums is only near zero. */
const SMALLEST_SCALE = 1e-3;
const MOST_DIFFERENCES = 5;
const ATTEMPTS = 3;
/** After any comments and brackets. */
const SELECT = /^(?:\s|\(|--[^\n]*\n|\/\*(?:[^*]|\*(?!\/))*\*\/)*(?:SELECT|WITH)\b/i;
const FORMAT = /\sFORMAT\s+(?!(?:ASC|DESC)\b)\w+(?=\s+SETTINGS\b|[\s;]*$)/i;

/** Keeps the digits of an integer that is too long for a float. */
const keepingDigits = (_, value, { source } = {}) => (/^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? source : value);

/** From one of the server's entries. */
export function questionOf({ language, text, start, end, step }) {
  if (language === "elastic") {
    const { index, body } = JSON.parse(text, keepingDigits);
    const members = Object.entries(body).map(([key, value]) => `  ${JSON.stringify(key)}: ${JSON.stringify(value)}`);
    return { language, index, text: `{\n${members.join(",\n")}\n}` };
  }
  return { language, text: text.trim(), ...(step ? { range: end - start, step, phase: start % step } : { range: 0 }) };
}

function promqlRequest({ text, range, step, phase = 0 }, time) {
  if (!range) return ["api/v1/query", new URLSearchParams({ query: text, time: time / 1e3 })];
  const end = Math.floor((time - phase) / step) * step + phase;
  const start = end - Math.floor(range / step) * step;
  return ["api/v1/query_range", new URLSearchParams({ query: text, start: start / 1e3, end: end / 1e3, step: step / 1e3 })];
}

const REQUESTS = {
  promql: promqlRequest,
  sql: ({ text }) => ["panewise/v1/sql", text],
  clickhouse: ({ text }) => [
    "clickhouse/?default_format=JSONCompact&output_format_json_quote_64bit_integers=0",
    SELECT.test(text) ? text.replace(FORMAT, "") : text,
  ],
  elastic: ({ index, text }) => [`elastic/${encodeURIComponent(index || "_all")}/_search`, new Blob([text], { type: "application/json" })],
};

function seriesName({ __name__: name = "", ...labels }) {
  const pairs = Object.entries(labels).map(([label, value]) => `${label}=${JSON.stringify(value)}`);
  return pairs.length || !name ? `${name}{${pairs.sort().join(", ")}}` : name;
}

function fromPromql({ data: { resultType, result }, warnings }, { step, range }) {
  const number = (text) => Number(text.replace("Inf", "Infinity"));
  if (resultType === "string") return { columns: ["value"], rows: [[result[1]]], content: () => result[1] };
  const all = (resultType === "scalar" ? [{ metric: {}, value: result }] : result).map((one) => {
    const listed = (single, several) => (single ? [single] : (several ?? [])).map(([secs, it]) => [Math.round(secs * 1e3), it]);
    const [floats, histograms] = [listed(one.value, one.values), listed(one.histogram, one.histograms)];
    const points = [...floats.map(([time, text]) => [time, number(text)]), ...histograms.map(([time, it]) => [time, number(it.count)])];
    const parts = histograms.map(([time, { count, sum, buckets = [] }]) => [time, [count, sum, ...buckets.flatMap((it) => it.slice(1))].map(number)]);
    return { name: seriesName(one.metric) + (parts.length ? " (count)" : ""), points, parts };
  });
  const content = (until) => {
    const settled = all.map(({ name, points, parts }) => [name, [...points, ...parts].filter(([time]) => time < until)]);
    return Object.fromEntries(settled.filter(([, points]) => points.length).map(([name, points]) => [name, Object.fromEntries(points)]));
  };
  if (resultType !== "matrix") {
    return { columns: ["series", "value"], rows: all.map(({ name, points }) => [name, points[0][1]]), content, warnings };
  }
  const extreme = (points, pick) => points.reduce((best, [, value]) => pick(best, value), points[0][1]);
  const rows = all.map(({ name, points }) => [name, extreme(points, Math.min), extreme(points, Math.max), points.at(-1)[1]]);
  const withGaps = (points) => points.flatMap((it, at) => (range && at > 0 && it[0] - points[at - 1][0] > step ? [[it[0] - step, null], it] : [it]));
  const series = all.map(({ name, points }) => ({ name, points: withGaps(points) }));
  return { columns: ["series", "least", "most", "last"], rows, series, content, warnings };
}

/** Rows with a column of times make a series for each numeric column and each value of the others. */
function seriesOfRows(columns, rows) {
  const positions = (test) => [...columns.keys()].filter((at) => rows.some((row) => row[at] !== null) && rows.every((row) => row[at] === null || test(row[at])));
  const [when] = positions((value) => typeof value === "string" && /^\d{4}-\d\d-\d\d([ T]\d\d:|$)/.test(value));
  const numbers = positions((value) => typeof value === "number");
  if (when === undefined || !numbers.length) return undefined;
  const series = new Map();
  for (const row of rows.filter((row) => row[when] !== null)) {
    const time = Date.parse(row[when].replace(/[ T]([\d:.]+)$/, "T$1Z"));
    const keys = row.filter((_, at) => at !== when && !numbers.includes(at));
    for (const at of numbers) {
      const name = (numbers.length > 1 || !keys.length ? [...keys, columns[at]] : keys).join(" · ");
      if (!series.has(name)) series.set(name, []);
      if (Number.isFinite(time)) series.get(name).push([time, row[at]]);
    }
  }
  const all = [...series].map(([name, points]) => ({ name, points: points.sort((a, b) => a[0] - b[0]) }));
  // A listing of single rows is no chart.
  return rows.length * numbers.length >= 2 * all.length ? all : undefined;
}

function fromRows(columns, rows) {
  // Without ORDER BY, rows come in any order. Estimates differ, so they decide last.
  const order = (row) => JSON.stringify([row.filter((it) => typeof it !== "number"), row]);
  const content = () => rows.map((row) => [order(row), row]).sort(([a], [b]) => (a > b) - (a < b)).map(([, row]) => row);
  return { columns, rows, series: seriesOfRows(columns, rows), content };
}

/** A row for each innermost bucket, with the keys of those around it. */
function bucketRows(node, outer) {
  const [cells, inner] = [{ ...outer }, []];
  for (const [name, value] of Object.entries(node).filter(([name, value]) => value?.constructor === Object && name !== "key")) {
    const buckets = Array.isArray(value.buckets) ? value.buckets : Object.entries(value.buckets ?? {}).map(([key, it]) => ({ key, ...it }));
    if (value.buckets || "doc_count" in value) inner.push(...(value.buckets ? buckets : [{ key: name, ...value }]).map((it) => [name, it]));
    else if ("value" in value) cells[`value ${name}`] = value.value;
    else for (const [part, it] of Object.entries(value.values ?? value)) cells[`${name} ${part}`] = it?.value ?? it;
  }
  if (!inner.length) return [{ ...cells, ...("doc_count" in node && { count: node.doc_count }) }];
  return inner.flatMap(([name, bucket]) => {
    const isTime = typeof bucket.key === "number" && bucket.key > 1e11 && "key_as_string" in bucket;
    const key = isTime ? new Date(bucket.key).toISOString() : typeof bucket.key === "object" ? JSON.stringify(bucket.key) : String(bucket.key);
    return bucketRows(bucket, { ...cells, [`key ${name}`]: key });
  });
}

function fromSearch({ hits, aggregations }) {
  const documents = hits.hits.map((hit) => hit._source ?? hit.fields ?? {});
  const records = aggregations ? bucketRows(aggregations, {}) : documents.length ? documents : [{ hits: hits.total?.value }];
  const columns = [...new Set(records.flatMap(Object.keys))];
  const rows = records.map((record) => columns.map((column) => record[column] ?? null));
  return { ...fromRows(columns, rows), content: () => ({ total: hits.total, documents, aggregations }) };
}

const READERS = {
  promql: fromPromql,
  sql: ({ columns, rows, command, rows_affected }) =>
    command ? { done: `${command}: ${counted(rows_affected, "row")}` } : fromRows(columns.map((it) => it.name), rows),
  clickhouse: (reply) => (reply ? fromRows(reply.meta.map((it) => it.name), reply.data) : { done: "Done" }),
  elastic: fromSearch,
};

/** As of `time`. If `isRaw`, it passes the views by. */
export async function ask(question, time = now(), isRaw = false) {
  const [path, body] = REQUESTS[question.language](question, time);
  const headers = { "x-panewise-console": "1" };
  if (isRaw) headers["x-panewise-bypass"] = "1";
  // An origin keeps its own clock.
  if (!server.origin) headers["x-panewise-time"] = new Date(time).toISOString();
  const response = await send(path, { method: "POST", headers, body });
  const [text, header] = [await response.text(), (name) => response.headers.get(`x-panewise-${name}`)];
  const reply = text && JSON.parse(text, /\d{16}[,\]}]/.test(text) ? keepingDigits : undefined);
  const about = { route: header("route"), errorBound: Number(header("error")), asOf: Date.parse(header("as-of")), id: header("query") };
  return { ...READERS[question.language](reply, question), ...about, time };
}

export const entryOf = (answer) => (answer.id ? get(`queries/${answer.id}`).catch(() => null) : null);

function differences(ours, theirs, tolerance) {
  const found = { values: 0, count: 0, largest: 0, examples: [] };
  const shown = (value) => (value === undefined ? "absent" : typeof value === "number" ? exact(value) : JSON.stringify(value).slice(0, 80));
  const walk = (a, b, path) => {
    if (a && b && typeof a === "object" && typeof b === "object") {
      const keys = [...new Set([...Object.keys(a), ...Object.keys(b)])].filter((key) => !/_as_string$|^doc_count_error/.test(key));
      return keys.forEach((key) => walk(a[key], b[key], [...path, key]));
    }
    found.values += 1;
    if (Object.is(a, b)) return;
    const off = Number.isFinite(a) && Number.isFinite(b) ? Math.abs(a - b) / Math.max(Math.abs(a), Math.abs(b), SMALLEST_SCALE) : Infinity;
    if (off !== Infinity) found.largest = Math.max(found.largest, off);
    if (off > tolerance && ++found.count <= MOST_DIFFERENCES) {
      const place = path.map((key) => (/^\d{13}$/.test(key) ? moment(Number(key)) : key)).join(" › ");
      found.examples.push(`${place}: ${shown(a)} from views, ${shown(b)} raw`);
    }
  };
  walk(ours, theirs, []);
  return found;
}

export const canCompare = () => server.raw_data_retained && server.languages.length > 0;

/** Asks with views and without. The `tone` is good, warn or bad. */
export async function compare(question) {
  // It is sent several times, which must never happen to a write.
  if (/sql|clickhouse/.test(question.language) && !SELECT.test(question.text)) {
    throw new Error("Only a SELECT can be compared.");
  }
  const time = now();
  for (let attempt = 1; ; attempt++) {
    const ours = await ask(question, time);
    if (!isAccelerated(ours.route)) return { ours, tone: "warn", title: "Not compared", text: "No view was used, so this is the raw answer already.", examples: [] };
    // Asked again, it shows whether the data has changed meanwhile, and is timed with its plan cached.
    const [raw, again] = [await ask(question, time, true), await ask(question, time)];
    const verdict = (tone, title, text, examples = []) => ({ ours, raw, tone, title, text, examples });
    if (isAccelerated(raw.route)) return verdict("warn", "Not compared", "There is no raw data to compare it with.");
    // An origin's newest minute may rightly have changed since it was fetched.
    const until = (question.language === "promql" && ours.asOf - MINUTE) || Infinity;
    const allowed = ours.errorBound + raw.errorBound;
    const { values, count, largest, examples } = differences(ours.content(until), raw.content(until), allowed + ROUNDING);
    const all = counted(values, "value") + (until === Infinity ? "" : ", leaving out the origin's newest minute");
    if (!values) return verdict("warn", "Not compared", "Neither answer has a value to compare.");
    if (!count && largest <= ROUNDING) return verdict("good", "Same as the raw answer", `Compared ${all}.`);
    const bounds = `The bound is ${bound(ours.errorBound)}${raw.errorBound ? `, and the raw answer's ${bound(raw.errorBound)}` : ""}.`;
    if (!count) return verdict("good", "Within its error bound", `Compared ${all}: the largest difference is ${percent(largest)}. ${bounds}`);
    const hasMoved = differences(again.content(until), ours.content(until), ROUNDING).count > 0;
    if (hasMoved && attempt < ATTEMPTS) continue;
    if (hasMoved) return verdict("warn", "Not compared", "Data keeps arriving between the two answers. Give the query an upper bound in time.");
    const share = `${counted(count, "difference")} in ${all}.`;
    const since = ours.asOf ? ` Views hold the origin's changes up to ${moment(ours.asOf)}.` : "";
    if (!allowed) return verdict("bad", "Differs from the raw answer", share + since, examples);
    return verdict("warn", "Further off than its bound", `${share} ${bounds} A bound on rank, or one with a failure probability, allows that.`, examples);
  }
}
