// The frame: which page is open, the theme, and the keys that work everywhere.

import { connect, server, showTrouble } from "./api.js";
import { fill, h } from "./dom.js";
import { explore } from "./explore.js";
import { overview } from "./overview.js";
import { plan } from "./plan.js";
import { queries } from "./queries.js";
import { views } from "./views.js";

const PAGES = new Map(Object.entries({ overview, queries, plan, views, explore }));
const THEMES = ["auto", "light", "dark"];
const THEME_KEY = "panewise-theme";
const main = document.querySelector("main");
const links = [...document.querySelectorAll("nav a")];
let leaving = new AbortController();

function open() {
  const [path, parameters] = location.hash.slice(2).split(/\?(.*)/s);
  const name = PAGES.has(path) ? path : "overview";
  for (const link of links) {
    link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
    if (link.ariaCurrent) document.title = `${link.textContent} · Panewise`;
  }
  showTrouble(null);
  leaving.abort();
  leaving = new AbortController();
  fill(main, PAGES.get(name)(new URLSearchParams(parameters), leaving.signal));
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  document.getElementById("theme").textContent = `Theme: ${theme}`;
  withStorage((storage) => storage.setItem(THEME_KEY, theme));
}

function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    // The browser blocks site data.
  }
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea, select")) return;
  const field = main.querySelector("input[type=search], textarea");
  if (event.key === "/" && field) field.focus();
  else if (/^[1-5]$/.test(event.key)) links[event.key - 1].click();
  else return;
  event.preventDefault();
}

setTheme(THEMES.find((theme) => theme === withStorage((storage) => storage.getItem(THEME_KEY))) ?? "auto");
document.getElementById("theme").addEventListener("click", () => {
  setTheme(THEMES[(THEMES.indexOf(document.documentElement.dataset.theme) + 1) % THEMES.length]);
});
document.getElementById("skip").addEventListener("click", () => main.focus());
document.addEventListener("keydown", onKey);

connect().then(() => {
  const mode = server.shadow ? "Shadow mode" : server.origin ? `In front of ${server.origin}` : "Standalone";
  fill(document.getElementById("about"), h("span.chip", mode), `v${server.version}`);
  addEventListener("hashchange", () => {
    open();
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  });
  open();
}, showTrouble);
