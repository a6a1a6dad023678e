// Puts the widget on its own page, and tells a host page what happens when that page is in an iframe.
(() => {
  const settings = JSON.parse(document.getElementById("settings").textContent);
  const query = new URLSearchParams(location.search);
  const widget = document.createElement("catengine-test");
  widget.setAttribute("test", settings.test);
  widget.setAttribute("heading-level", "1");
  for (const name of ["participant", "group"]) {
    if (query.get(name)) widget.setAttribute(name, query.get(name));
  }
  // In the fragment, so that it reaches no proxy's log.
  const session = new URLSearchParams(location.hash.slice(1)).get("session");
  if (session) widget.setAttribute("session", session);
  // A tablet in a waiting room goes from one person to the next.
  widget.toggleAttribute("restartable", parent === window && !session && !query.get("participant"));
  widget.wording = settings.wording;
  if (settings.tree) widget.backend = new CatengineTree(settings.tree, query.get("participant"));

  // "/" is this page's own origin. The browser delivers a message only where the host's origin matches.
  const origins = ["/", ...settings.origins.filter((origin) => origin !== location.origin)];
  const post = (type, detail) => {
    for (const origin of origins) parent.postMessage({ source: "catengine", type, ...detail }, origin);
  };
  // With a service, the answers are in its database, and the host has no need of them.
  for (const type of settings.tree ? ["answer", "flag", "complete"] : ["start", "flag", "complete", "failed"]) {
    widget.addEventListener(`catengine-${type}`, (event) => post(type, event.detail));
  }
  document.querySelector("main").replaceChildren(widget);
  new ResizeObserver(() => post("height", { height: document.body.offsetHeight })).observe(document.body);
})();
