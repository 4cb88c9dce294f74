// Talks to the server, under whatever prefix a proxy has put it.

const REFRESH = 5000;

/** From the origin, since `fetch` refuses an address that carries a password. */
export const address = (path) => location.origin + location.pathname.replace(/[^/]*$/, "") + path;

/** What the server says of itself. It is there before any page opens. */
export const server = {};

export async function connect() {
  Object.assign(server, await get("about"));
  server.skew = server.now - Date.now();
}

export const now = () => Date.now() + server.skew;

/** Fails with the server's own words, in whichever protocol's form they came. */
export async function send(path, options) {
  const response = await fetch(address(path), options).catch(() => {
    throw new Error("Panewise cannot be reached.");
  });
  if (response.ok) return response;
  let cause = await response.text();
  try {
    const { error } = JSON.parse(cause);
    cause = error.reason ?? error;
  } catch {
    // It is plain text.
  }
  throw new Error(cause || `The server answered ${response.status}.`);
}

/** Pending from a press to its click, which would be lost if new data replaced the element in between. */
let click;
addEventListener("pointerdown", () => {
  click = new Promise((resolve) => {
    addEventListener("click", resolve, { once: true });
    setTimeout(resolve, 1000);
  });
});

export async function get(name) {
  const data = await (await send(`panewise/console/${name}`)).json();
  await click;
  return data;
}

export async function post(name, body) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  return (await send(`panewise/console/${name}`, options)).json();
}

export function showTrouble(error) {
  const text = error ? `${error.message} What is shown may be out of date.` : "";
  const banner = document.getElementById("trouble");
  if (banner.textContent !== text) banner.textContent = text;
}

/** Runs `work` now and every few seconds until `left` is aborted, but not under a reader's selection. */
export async function keepRefreshing(left, work) {
  for (let isFirst = true; !left.aborted; isFirst = false) {
    if (isFirst || (!document.hidden && getSelection().type !== "Range")) {
      await work().then(() => showTrouble(null), showTrouble);
    }
    await new Promise((resolve) => setTimeout(resolve, REFRESH));
  }
}
