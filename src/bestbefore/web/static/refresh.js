// Keeps a page current, and says so when it cannot. The pages work without it.
const EVERY_MS = 5000;
const PATIENCE_MS = 10000;
const TRUSTED_MS = 12000; // from when the last good answer was asked for
const TYPING_PAUSE_MS = 120;
const FIELDS = "input:not([type=hidden]), textarea, select";
const SLOW = "The server is running, but gave no page in time. Its store may be hanging.";
const search = document.getElementById("search");
const root = new URL("..", document.currentScript.src).href;
const refreshes = "refreshes" in document.body.dataset;
const edited = new WeakSet(); // the fields that the reader has changed
const here = () => location.origin + location.pathname + location.search;
let title = document.title;
let timer;
let watchdog;
let latest = 0;

// A page that is costly, or changes slowly, only asks whether the store still answers.
async function refresh() {
  clearTimeout(timer);
  const [mine, askedAt] = [++latest, Date.now()];
  const { page, problem } = await load(refreshes ? here() : `${root}pulse`);
  if (mine !== latest) return;
  timer = setTimeout(refresh, Math.max(askedAt + EVERY_MS - Date.now(), EVERY_MS / 5));
  // A verdict that has changed does not wait for a selection.
  const paused = Boolean(page) && page.title === title && isSelecting();
  document.getElementById("paused").hidden = !paused;
  if (page && !paused) show(page);
  title = page?.title ?? title;
  tell(problem);
  clearTimeout(watchdog);
  if (!problem) trustFrom(askedAt);
}

function trustFrom(moment) {
  watchdog = setTimeout(() => tell(SLOW), moment + TRUSTED_MS - Date.now());
}

// Greys the page out under a banner; or, given no problem, ends that.
function tell(problem) {
  document.getElementById("offline").hidden = !problem;
  document.getElementById("offline-cause").textContent = problem ?? "";
  document.body.classList.toggle("outdated", Boolean(problem));
  document.title = problem ? "Out of date · bestbefore" : title;
}

// Returns { page }, {} for a good pulse, or { problem } with a sentence that says what is wrong.
async function load(url) {
  try {
    const reply = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (reply.status === 204) return {};
    if (reply.status === 401) {
      return { problem: "The server no longer accepts your token. Reload to sign in again." };
    }
    if (!page.getElementById("live")) {
      return { problem: `The server, or a proxy before it, answered with HTTP ${reply.status}.` };
    }
    return refreshes ? { page } : { problem: `${page.querySelector("h1").textContent}.` };
  } catch (error) {
    console.warn("bestbefore could not refresh:", error);
    return { problem: (await isAlive()) ? SLOW : "The server cannot be reached." };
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
  const inSight = placesInSight(old);
  old.replaceWith(fresh);
  for (const [key, element] of byKey(fresh)) {
    const previous = before.get(key);
    if (!previous) continue;
    if (element.matches("details")) element.open = previous.open;
    if (element.matches("pre, .scrolls")) element.scrollTo(...scrolled.get(previous));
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
  keepInPlace(inSight);
}

// Returns how far down the window each element with an id is; nothing at the top of the page.
function placesInSight(container) {
  const elements = scrollY ? [...container.querySelectorAll("[id]")] : [];
  return elements
    .filter((it) => it.getClientRects().length)
    .map((it) => [it.id, it.getBoundingClientRect().top])
    .filter(([, top]) => top >= 0 && top < innerHeight);
}

// Scrolls by as much as most of them have moved.
function keepInPlace(places) {
  const moves = places
    .map(([id, top]) => document.getElementById(id)?.getBoundingClientRect().top - top)
    .filter(Number.isFinite)
    .sort((a, b) => a - b);
  if (moves.length) scrollBy(0, moves[Math.floor(moves.length / 2)]);
}

// Returns the elements that hold some state of the reader's, by a key that a redraw keeps.
function byKey(container) {
  const found = new Map();
  const seen = new Map();
  for (const element of container.querySelectorAll(`${FIELDS}, a, button, details, summary, pre, .scrolls`)) {
    const traits = [
      element.tagName,
      element.closest("[id]").id,
      element.form?.getAttribute("action"),
      element.getAttribute("name"),
      element.id ? "" : element.getAttribute("href"),
    ].join(" ");
    seen.set(traits, (seen.get(traits) ?? 0) + 1);
    found.set(`${traits} ${seen.get(traits)}`, element);
  }
  return found;
}

document.addEventListener("input", (event) => edited.add(event.target));

search?.addEventListener("input", () => {
  if (!refreshes || root !== location.origin + location.pathname) return;
  const query = new URLSearchParams(location.search);
  query.set("q", search.value);
  query.delete("page");
  history.replaceState(null, "", `?${query}`);
  clearTimeout(timer);
  timer = setTimeout(refresh, TYPING_PAUSE_MS);
});

document.addEventListener("keydown", (event) => {
  if (search && event.key === "/" && !document.activeElement.matches(FIELDS)) {
    event.preventDefault();
    search.focus();
  }
});

// After Back, a browser may put choices into the fields that this page was not made with.
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  document.querySelectorAll("form.choices").forEach((form) => form.reset());
  refresh();
});

document.addEventListener("visibilitychange", () => document.hidden || refresh());
timer = setTimeout(refresh, EVERY_MS - performance.now());
trustFrom(Date.now() - performance.now());
