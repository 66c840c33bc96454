// Keeps the session's key where no other port of this host can get it, and adds it to each action.
{
  const actions = new URL("../act/", document.currentScript.src).href;
  const given = location.hash.match(/^#session-key=([\w-]+)$/);
  if (given) {
    history.replaceState(null, "", location.pathname + location.search);
    localStorage.setItem(actions, given[1]);
  }
  document.addEventListener("formdata", ({ target: form, formData }) => {
    if (form.method === "post" && form.action.startsWith(actions)) {
      formData.set("session-key", localStorage.getItem(actions) ?? "");
    }
  });
}
