// Keeps a page current, and says so when it cannot. The pages work without it.
const EVERY = 5000;
const PATIENCE = 10000;
const search = document.getElementById("search");
let timer;
let latest = 0;

async function refresh() {
  clearTimeout(timer);
  const mine = ++latest;
  let page = null;
  try {
    const url = location.origin + location.pathname + location.search;
    const reply = await fetch(url, { signal: AbortSignal.timeout(PATIENCE) });
    page = new DOMParser().parseFromString(await reply.text(), "text/html");
  } catch (error) {
    console.warn("bestbefore could not refresh:", error);
  }
  if (mine !== latest) return;
  const ours = Boolean(page?.getElementById("live")); // and not a proxy's error page
  document.getElementById("offline").hidden = ours;
  document.body.classList.toggle("outdated", !ours);
  document.title = ours ? page.title : "Out of date · bestbefore";
  if (ours) show(page);
  timer = setTimeout(refresh, EVERY);
}

function show(page) {
  const focused = document.activeElement.id;
  for (const id of ["checked", "live"]) {
    const [old, fresh] = [document.getElementById(id), page.getElementById(id)];
    if (old.innerHTML !== fresh.innerHTML) old.replaceWith(fresh);
  }
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

search.addEventListener("input", () => {
  if (search.form.action !== location.origin + location.pathname) return;
  const query = new URLSearchParams(location.search);
  query.set("q", search.value);
  query.delete("page");
  history.replaceState(null, "", `?${query}`);
  clearTimeout(timer);
  timer = setTimeout(refresh, 120);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && document.activeElement !== search) {
    event.preventDefault();
    search.focus();
  }
});

document.addEventListener("visibilitychange", () => document.hidden || refresh());
timer = setTimeout(refresh, EVERY);
