// Keeps a staff page up to date, shows its times in this device's zone, and clears it when nobody uses it.
(() => {
  const { idleMinutes, refresh, signIn, name } = document.body.dataset;
  const REFRESH_MS = 3000;
  const REPLY_TIMEOUT_MS = 10000;
  const UNHEARD_MS = 70000; // without a reply, after which the page keeps the idle limit itself
  const shown = new Map(); // each live part, as the service last sent it
  let active = Date.now();
  let reported = active; // the last activity that the service knows of
  let answered = active; // when the service last replied

  function localise(root) {
    for (const node of root.querySelectorAll("[data-time]")) {
      const clock = "date" in node.dataset ? {} : { timeStyle: "short" };
      node.textContent = new Date(node.dataset.time).toLocaleString(undefined, { dateStyle: "medium", ...clock });
    }
  }

  function today() {
    const now = new Date();
    return new Date(now - now.getTimezoneOffset() * 60000).toISOString().slice(0, 10);
  }

  function leave() {
    document.body.replaceChildren();
    location.replace(`${signIn}?next=${encodeURIComponent(location.pathname.replace(/.*\/staff/, ""))}`);
  }

  // A note or a list that is being typed outlasts a reload and an idle sign-out, in this tab and for its author only.
  function keepDrafts() {
    const stored = JSON.parse(sessionStorage.getItem("drafts"));
    const notes = stored?.name === name ? stored.notes : {};
    function save() {
      if (Object.keys(notes).length) sessionStorage.setItem("drafts", JSON.stringify({ name, notes }));
      else sessionStorage.removeItem("drafts");
    }
    for (const { dataset, textContent } of document.querySelectorAll("[data-saved]")) {
      if ("whole" in dataset || textContent.trim() === notes[dataset.saved]?.trim()) delete notes[dataset.saved];
    }
    for (const field of document.querySelectorAll("[data-draft]")) {
      field.value ||= notes[field.dataset.draft] ?? "";
      if (field.value) field.closest("details")?.setAttribute("open", "");
      field.addEventListener("input", () => {
        notes[field.dataset.draft] = field.value;
        save();
      });
    }
    document.querySelector("nav form").addEventListener("submit", () => sessionStorage.removeItem("drafts"));
    save();
  }

  // Replaces a live part if it has changed, and keeps the focus on its link. `url` is where the part was fetched.
  function showPart(part, url) {
    const place = document.getElementById(part.id);
    if (!place || shown.get(part.id) === part.innerHTML) return;
    const focused = place.contains(document.activeElement) && document.activeElement.href;
    shown.set(part.id, part.innerHTML);
    place.replaceChildren(...part.childNodes);
    localise(place);
    for (const link of place.querySelectorAll("a")) {
      link.href = new URL(link.getAttribute("href"), url);
      if (link.href === focused) link.focus({ preventScroll: true });
    }
  }

  async function update() {
    const url = new URL(refresh || location.href, location.href);
    const sent = active;
    url.searchParams.set("refresh", "1");
    if (sent === reported) url.searchParams.set("idle", "1");
    let page;
    try {
      const reply = await fetch(url, { signal: AbortSignal.timeout(REPLY_TIMEOUT_MS) });
      if (reply.redirected) return leave(); // to a step of signing in
      if (reply.ok) page = new DOMParser().parseFromString(await reply.text(), "text/html");
    } catch {
      // The warning below says so.
    }
    if (!document.getElementById("stale")) return;
    document.getElementById("stale").hidden = Boolean(page);
    if (page) {
      reported = sent;
      answered = Date.now();
      for (const part of page.querySelectorAll("[data-live]")) showPart(part, url);
    }
    showCount();
    setTimeout(update, REFRESH_MS);
  }

  function showCount() {
    const count = document.querySelector("#count b")?.textContent;
    document.title = (count ? `(${count}) ` : "") + document.title.replace(/^\(\S+\) /, "");
  }

  // The service ends an idle sign-in, and `update` then leaves. This covers a lost connection, and a device that slept.
  function checkIdle() {
    const unheard = Date.now() - answered > UNHEARD_MS;
    if (unheard && Date.now() - active > idleMinutes * 60000) leave();
  }

  function noteActivity() {
    checkIdle();
    active = Date.now();
  }

  for (const type of ["pointerdown", "keydown", "wheel"]) {
    addEventListener(type, noteActivity, { capture: true, passive: true });
  }
  setInterval(checkIdle, 1000);

  for (const part of document.querySelectorAll("[data-live]")) shown.set(part.id, part.innerHTML);
  for (const field of document.querySelectorAll("[name=today]")) field.form.addEventListener("submit", () => (field.value = today()));
  for (const field of document.querySelectorAll("input[name=zone]")) field.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
  localise(document);
  showCount();
  setTimeout(update, 1000);
  keepDrafts();
})();
