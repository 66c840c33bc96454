// Keeps a page current, and says so when it cannot. The pages work without it.
const EVERY_MS = 5000;
const PATIENCE_MS = 10000;
const TYPING_PAUSE_MS = 120;
const FIELDS = "input:not([type=hidden]), textarea, select";
const search = document.getElementById("search");
const root = search.form.action;
const refreshes = "refreshes" in document.body.dataset;
const edited = new WeakSet(); // the fields that the reader has changed
let timer;
let latest = 0;

async function refresh() {
  clearTimeout(timer);
  const mine = ++latest;
  const { page, problem } = await load();
  if (mine !== latest) return;
  timer = setTimeout(refresh, EVERY_MS);
  const paused = Boolean(page) && isSelecting();
  document.getElementById("paused").hidden = !paused;
  document.getElementById("offline").hidden = !problem;
  document.getElementById("offline-cause").textContent = problem ?? "";
  document.body.classList.toggle("outdated", !page);
  document.title = page ? page.title : "Out of date · bestbefore";
  if (page && !paused) show(page);
}

// Returns { page }, or { problem } with a sentence that says why there is none.
async function load() {
  try {
    const url = location.origin + location.pathname + location.search;
    const reply = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (reply.status === 401) {
      return { problem: "The server no longer accepts your token. Reload to sign in again." };
    }
    if (page.getElementById("live")) return { page };
    return { problem: `The server, or a proxy before it, answered with HTTP ${reply.status}.` };
  } catch (error) {
    console.warn("bestbefore could not refresh:", error);
    if (!(await isAlive())) return { problem: "The server cannot be reached." };
    return { problem: "The server is running, but gave no page in time. Its store may be hanging." };
  }
}

// Asks the one route that needs neither the store nor the token.
async function isAlive() {
  try {
    return (await fetch(new URL("livez", root), { signal: AbortSignal.timeout(PATIENCE_MS) })).ok;
  } catch (error) {
    console.warn("bestbefore could not reach its server:", error);
    return false;
  }
}

// Selected text, and the open list of a drop-down, would not survive a redraw.
function isSelecting() {
  const active = document.activeElement;
  if (active.matches("select")) return !CSS.supports("selector(:open)") || active.matches(":open");
  if (active.matches(FIELDS)) return false;
  return !getSelection().isCollapsed;
}

function show(page) {
  document.getElementById("checked").replaceWith(page.getElementById("checked"));
  const [old, fresh] = [document.getElementById("live"), page.getElementById("live")];
  if (old.innerHTML === fresh.innerHTML) return;
  const focused = document.activeElement;
  const caret = [focused.selectionStart, focused.selectionEnd];
  const before = byKey(old);
  const scrolled = new Map([...before.values()].map((it) => [it, [it.scrollLeft, it.scrollTop]]));
  old.replaceWith(fresh);
  for (const [key, element] of byKey(fresh)) {
    const previous = before.get(key);
    if (!previous) continue;
    if (element.matches("details")) element.open = previous.open;
    if (element.matches("pre")) element.scrollTo(...scrolled.get(previous));
    if (edited.has(previous)) {
      element.value = previous.value;
      element.checked = previous.checked;
      edited.add(element);
    }
    if (previous === focused) {
      element.focus({ preventScroll: true });
      if (Number.isInteger(caret[0])) element.setSelectionRange(...caret);
    }
  }
}

// Returns the elements that hold some state of the reader's, by a key that a redraw keeps.
function byKey(container) {
  const found = new Map();
  const seen = new Map();
  for (const element of container.querySelectorAll(`${FIELDS}, a, button, details, summary, pre`)) {
    const traits = [
      element.tagName,
      element.closest("[id]").id,
      element.form?.getAttribute("action"),
      element.getAttribute("name"),
      element.getAttribute("href"),
    ].join(" ");
    seen.set(traits, (seen.get(traits) ?? 0) + 1);
    found.set(`${traits} ${seen.get(traits)}`, element);
  }
  return found;
}

document.addEventListener("input", (event) => edited.add(event.target));

search.addEventListener("input", () => {
  if (!refreshes || root !== location.origin + location.pathname) return;
  const query = new URLSearchParams(location.search);
  query.set("q", search.value);
  query.delete("page");
  history.replaceState(null, "", `?${query}`);
  clearTimeout(timer);
  timer = setTimeout(refresh, TYPING_PAUSE_MS);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !document.activeElement.matches(FIELDS)) {
    event.preventDefault();
    search.focus();
  }
});

if (refreshes) {
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  timer = setTimeout(refresh, EVERY_MS);
}
