// Numbers, sizes and times, written for a person.

const significant = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const precise = new Intl.NumberFormat("en", { maximumFractionDigits: 4 });

export const NONE = "–";
export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const whole = (value) => value.toLocaleString("en");
export const counted = (count, one, several = `${one}s`) => `${whole(count)} ${count === 1 ? one : several}`;

export function short(value) {
  const size = Math.abs(value);
  if (!Number.isFinite(value)) return String(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return value.toExponential(1);
  return (size >= 1e4 ? compact : significant).format(value);
}

/** A value of an answer. Whole numbers may be ids, so they keep their digits as they are. */
export function exact(value) {
  if (Number.isInteger(value) || !Number.isFinite(value)) return String(value);
  return Math.abs(value) < 1 ? String(Number(value.toPrecision(5))) : precise.format(value).replaceAll(",", "");
}

export const percent = (share) => `${(share < 0.1 ? rough : significant).format(share * 100)}%`;
export const bound = (error) => (error ? `±${percent(error)}` : "exact");
export const ratio = (times) => `${times >= 10 ? whole(Math.round(times)) : times.toFixed(1)}×`;

export function monthly(dollarsPerSecond) {
  const dollars = dollarsPerSecond * 30 * 86_400;
  return `$${dollars < 0.1 ? rough.format(dollars) : dollars < 100 ? dollars.toFixed(2) : whole(Math.round(dollars))}`;
}

export function seconds(secs) {
  if (secs === null || secs === undefined) return NONE;
  if (secs === 0) return "0 s";
  if (secs < 1e-5) return `${rough.format(secs * 1e6)} µs`;
  if (secs < 0.001) return `${(secs * 1e3).toFixed(2)} ms`;
  const units = [[172_800, 86_400, "d"], [7_200, 3_600, "h"], [120, 60, "min"], [0.9995, 1, "s"], [0, 1e-3, "ms"]];
  const [, size, unit] = units.find(([least]) => secs >= least);
  return `${significant.format(secs / size)} ${unit}`;
}

export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(count, 1) * 1.024) / 10));
  return `${(count < 1024 ** power ? rough : significant).format(count / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** As PromQL writes it: `1m30s`. */
export function duration(millis) {
  let text = "";
  for (const [size, unit] of [[DAY, "d"], [HOUR, "h"], [MINUTE, "m"], [1000, "s"], [1, "ms"]]) {
    if (millis >= size) text += Math.floor(millis / size) + unit;
    millis %= size;
  }
  return text || "0s";
}

/** As `duration`, in its two largest units. */
export const age = (millis) => duration(Math.max(Math.round(millis / 1e3), 0) * 1e3).match(/(\d+[a-z]){1,2}/)[0];

const day = (time) => new Date(time).toLocaleDateString("en", { month: "short", day: "numeric" });
const clock = (time) => new Date(time).toTimeString().slice(0, 8);

export function moment(time) {
  return day(time) === day(Date.now()) ? clock(time) : `${day(time)}, ${clock(time)}`;
}

export function tick(time, hasSeconds = false) {
  const text = hasSeconds ? clock(time) : clock(time).slice(0, 5);
  return text === "00:00" ? day(time) : text;
}

/** Round local times between `start` and `end`, no more than `most`. */
export function ticks(start, end, most) {
  const steps = [5e3, 15e3, 30e3, ...[1, 2, 5, 10, 15, 30].map((n) => n * MINUTE), ...[1, 2, 3, 6, 12].map((n) => n * HOUR)];
  const least = (end - start) / Math.max(most, 1);
  const step = steps.find((step) => step >= least) ?? Math.ceil(least / DAY) * DAY;
  const zone = new Date(end).getTimezoneOffset() * MINUTE;
  const times = [];
  for (let time = Math.ceil((start - zone) / step) * step + zone; time <= end; time += step) times.push(time);
  return times;
}

/** What a view keeps, without its source. */
export function shape({ kind, width_ms, window_ms, function: applied, grouping, keys, states, filter }) {
  const layout = kind === "panes" ? `${duration(width_ms)} panes` : `every ${duration(width_ms)}`;
  // An origin evaluates the whole of it, so its source says the rest.
  if (window_ms <= 1) return layout;
  const window = kind === "panes" ? "" : `${applied ?? ""}[${duration(window_ms)}]`;
  const groups = grouping === "series" ? "each series" : keys.length ? `${grouping} ${keys.join(", ")}` : "in total";
  return [groups, window, layout, states.join(", "), ...filter].filter(Boolean).join(" · ");
}
