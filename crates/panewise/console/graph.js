// A graph in three columns. The server places its nodes; they are buttons, and its edges are curves.

import { post } from "./api.js";
import { h, svg } from "./dom.js";

const ROW = 58;
/** The left and right edges of each column, in hundredths of the width. */
const COLUMNS = [[0, 21], [30, 66], [75, 100]];

function curve(from, to) {
  const [y1, y2] = [from, to].map((node) => node.top + ROW / 2);
  if (from.column === to.column) {
    const x = COLUMNS[to.column][0];
    return `M${x},${y1 + 8} C${x - 4},${y1 + 8} ${x - 4},${y2} ${x},${y2}`;
  }
  const [x1, x2] = [COLUMNS[from.column][1], COLUMNS[to.column][0]];
  return `M${x1},${y1} C${(x1 + x2) / 2},${y1} ${(x1 + x2) / 2},${y2} ${x2},${y2}`;
}

/** Sets each node's `top`. Parts that share no edge are placed apart, and then put one below the other. */
async function place(nodes, edges) {
  const partOf = new Map(nodes.map((node) => [node, node]));
  const root = (node) => (partOf.get(node) === node ? node : root(partOf.get(node)));
  for (const { from, to } of edges) partOf.set(root(to), root(from));
  const parts = [...Map.groupBy(nodes, root).values()];
  const placed = parts.map((part) => {
    const inner = edges.filter(({ from, to }) => from.column !== to.column && part.includes(from));
    return post("graph", { columns: part.map((node) => node.column), edges: inner.map(({ from, to }) => [part.indexOf(from), part.indexOf(to)]) });
  });
  let top = 0;
  for (const [at, rows] of (await Promise.all(placed)).entries()) {
    parts[at].forEach((node, index) => (node.top = top + rows[index] * ROW));
    top += (Math.max(...rows) + 1.3) * ROW;
  }
  return top - 0.3 * ROW;
}

/**
 * A node has a `key`, a `column`, a `tone`, a `title` and a `note`; an edge a `from`, a `to` and a `tone`.
 * Every node outside the first column needs an edge from the column before it.
 */
export async function graph(headings, nodes, edges, onselect) {
  const height = await place(nodes, edges);
  const onward = (node, near, far) => edges.filter((edge) => edge[near] === node && edge.tone !== "unseen").map((edge) => edge[far]);
  const reach = (node, near, far) => [node, ...onward(node, near, far).flatMap((next) => reach(next, near, far))];

  function onkeydown(event, node) {
    const column = nodes.filter((it) => it.column === node.column).sort((a, b) => a.top - b.top);
    const at = column.indexOf(node);
    const targets = { ArrowUp: column[at - 1], ArrowDown: column[at + 1], ArrowLeft: onward(node, "to", "from")[0], ArrowRight: onward(node, "from", "to")[0] };
    if (!(event.key in targets)) return;
    event.preventDefault();
    if (targets[event.key]) onselect(targets[event.key].key);
    targets[event.key]?.element.focus();
  }

  const across = (column) => ({ left: `${COLUMNS[column][0]}%`, width: `${COLUMNS[column][1] - COLUMNS[column][0]}%` });
  for (const node of nodes) {
    const attributes = { type: "button", title: node.title, style: { ...across(node.column), top: `${node.top}px` }, onclick: () => onselect(node.key), onkeydown: (event) => onkeydown(event, node) };
    node.element = h(`button.node.${node.tone}`, attributes, h("strong", node.title), h("span", node.note));
  }
  const seen = edges.filter((edge) => edge.tone !== "unseen");
  for (const edge of seen) edge.element = svg("path", { d: curve(edge.from, edge.to), class: edge.tone });
  const lines = svg("svg", { viewBox: `0 0 100 ${height}`, preserveAspectRatio: "none", "aria-hidden": "true" }, seen.map((edge) => edge.element));

  return {
    element: h(".graph",
      h(".columns", headings.map((text, column) => h("h3", { style: across(column) }, text))),
      h(".nodes", { style: { height: `${height}px` }, role: "group", "aria-label": "The plan. Arrow keys move between its nodes." }, lines, nodes.map((node) => node.element))),
    /** Lights up all that feeds a node and all that it feeds. Tab stops at that node alone. */
    mark(key) {
      const chosen = nodes.find((node) => node.key === key);
      const lit = new Set(chosen ? [...reach(chosen, "to", "from"), ...reach(chosen, "from", "to")] : []);
      for (const node of nodes) {
        node.element.ariaPressed = String(node === chosen);
        node.element.tabIndex = node === (chosen ?? nodes[0]) ? 0 : -1;
        node.element.classList.toggle("lit", lit.has(node));
      }
      for (const { element, from, to } of seen) element.classList.toggle("lit", lit.has(from) && lit.has(to));
    },
  };
}
