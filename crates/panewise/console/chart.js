// Charts over time. The server draws them from numbers; colours, wording and the cursor are added here.

import { address } from "./api.js";
import { fill, h } from "./dom.js";
import { MINUTE, moment, short, tick, ticks } from "./format.js";
import { legend } from "./widgets.js";

const MOST_POINTS = 1000;
const MOST_READINGS = 10;

/** `fetch` could not parse the reply: the policy leaves scripts no way from text to markup. */
function draw(chart) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", address("panewise/console/chart"));
    request.setRequestHeader("content-type", "application/json");
    request.responseType = "document";
    request.onloadend = () => (request.response ? resolve(request.response.documentElement) : reject(new Error("The chart cannot be drawn.")));
    request.send(JSON.stringify(chart));
  });
}

/** Keeps the value furthest from zero in each stretch, so that no spike is lost. */
function thinned(points) {
  const stride = Math.ceil(points.length / MOST_POINTS);
  const kept = [];
  for (let at = 0; at < points.length; at += stride) {
    kept.push(points.slice(at, at + stride).reduce((a, b) => (Math.abs(b[1] ?? 0) > Math.abs(a[1] ?? 0) ? b : a)));
  }
  return kept;
}

/** The series must have the same times. The tallest comes first, to be drawn behind the others. */
function stacked(series) {
  let below = [];
  return series.map((one) => ({ ...one, points: (below = one.points.map(([time, value], at) => [time, value + (below[at]?.[1] ?? 0)])) })).reverse();
}

function dress(picture, series, format, hasSeconds) {
  for (const shape of picture.querySelectorAll("polyline, polygon, circle, line, rect")) {
    const colour = [shape.getAttribute("stroke"), shape.getAttribute("fill")].find((it) => it?.startsWith("#"));
    const tone = { "#010000": "grid", "#020000": "plot" }[colour] ?? series[parseInt(colour.slice(1), 16)].tone;
    shape.setAttribute("class", tone);
  }
  for (const label of picture.querySelectorAll("text")) {
    const text = label.textContent.trim();
    const number = Number(text.slice(1)) || 0;
    label.textContent = text[0] === "t" ? tick(number, hasSeconds) : format(number);
  }
}

/** A series has a `name`, a `tone` and `points`. One that `isQuiet` is only drawn. */
export function timeChart(label, height) {
  const [canvas, cursor, key] = [h(".canvas"), h(".cursor", { hidden: true }), h("")];
  const frame = h(".chart", { tabindex: 0, role: "img", "aria-label": `${label}. Arrow keys read its values.` }, canvas, cursor);
  canvas.style.height = `${height}px`;
  let shown, times, position, drawings = 0;

  function read(at) {
    const plot = canvas.querySelector(".plot")?.getBoundingClientRect();
    if (!plot || !times.length) return;
    position = Math.max(0, Math.min(at, times.length - 1));
    const time = times[position];
    const share = (time - shown.start) / (shown.end - shown.start);
    const values = shown.series.filter((it) => !it.isQuiet).map((it) => [it, it.points.find(([at]) => at === time)?.[1]]);
    const largest = values.filter(([, value]) => Number.isFinite(value)).sort((a, b) => b[1] - a[1]).slice(0, MOST_READINGS);
    const lines = legend(largest.map(([{ tone, name }, value]) => [tone, h("span", name), h("b", shown.format(value))]));
    fill(cursor, h(share > 0.5 ? ".reading.before" : ".reading", h("strong", moment(time)), lines));
    cursor.style.left = `${plot.left - frame.getBoundingClientRect().left + share * plot.width}px`;
    cursor.hidden = false;
  }

  async function redraw() {
    const [width, drawing] = [Math.floor(canvas.clientWidth), ++drawings];
    if (!shown || width < 100) return;
    const { start, end, isStacked = false, format } = shown;
    const series = isStacked ? stacked(shown.series) : shown.series;
    const points = series.map((one) => thinned(one.points));
    const marks = ticks(start, end, Math.min(width / 110, 20));
    const picture = await draw({ width, height, start, end, ticks: marks, is_filled: isStacked, series: points });
    if (drawing !== drawings) return;
    dress(picture, series, format, marks.some((time) => time % MINUTE));
    fill(canvas, picture);
  }

  const hide = () => (cursor.hidden = true);
  const attempt = () => redraw().catch((error) => fill(canvas, h(".empty", error.message)));
  frame.addEventListener("pointerleave", hide);
  frame.addEventListener("blur", hide);
  frame.addEventListener("pointermove", ({ clientX }) => {
    const plot = canvas.querySelector(".plot")?.getBoundingClientRect();
    if (!plot) return;
    const time = shown.start + ((clientX - plot.left) / plot.width) * (shown.end - shown.start);
    read(times.reduce((best, it, at) => (Math.abs(it - time) < Math.abs(times[best] - time) ? at : best), 0));
  });
  frame.addEventListener("keydown", (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!move) return;
    event.preventDefault();
    read(cursor.hidden ? Infinity : position + move);
  });
  new ResizeObserver(attempt).observe(canvas);

  return {
    element: h("", frame, key),
    show(data) {
      shown = { format: short, ...data, start: Math.floor(data.start), end: Math.ceil(Math.max(data.end, data.start + 1000)) };
      times = [...new Set(data.series.flatMap((one) => one.points.map(([time]) => time)))].sort((a, b) => a - b);
      fill(key, legend(data.series.filter((it) => !it.isQuiet).map(({ tone, name }) => [tone, h("span", { title: name }, name)])));
      return attempt();
    },
  };
}
