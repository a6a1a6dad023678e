// Saves forms as they change, follows the sliders and a running command, and hosts the test. The server renders all.
(() => {
  const POLL_MS = 300;
  const SAVE_MS = 400;
  const DOUBLE_SUBMIT_MS = 1500;
  const GONE = "The workbench cannot be reached, so nothing is saved. Start it again, and open its new address.";
  const one = (selector) => document.querySelector(selector);
  const all = (selector) => [...document.querySelectorAll(selector)];
  const form = one("#step");
  const otherTabs = new BroadcastChannel(location.pathname.split("/")[1]);

  function complain(text) {
    one("#trouble").textContent = text;
    one("#trouble").hidden = !text;
  }

  async function request(address, options) {
    try {
      const reply = await fetch(address, options);
      complain(reply.ok ? "" : await reply.text());
      return reply.ok ? reply : null;
    } catch {
      complain(GONE);
      return null;
    }
  }

  // Run `work` now, or once more when its present run ends, so that replies cannot overtake each other.
  function oneAtATime(work) {
    let running = null;
    let isWanted = false;
    async function repeat() {
      while (isWanted) {
        isWanted = false;
        await work();
      }
      running = null;
    }
    return () => {
      isWanted = true;
      return (running ??= repeat());
    };
  }

  let waitingToSave = null;
  async function sendForm() {
    clearTimeout(waitingToSave);
    waitingToSave = null;
    const body = new URLSearchParams([...new FormData(form), ["action", "save"]]);
    // Browsers refuse to keep a large request alive.
    await request(location.pathname, { method: "POST", body, keepalive: String(body).length < 60_000 });
    otherTabs.postMessage("changed");
  }
  const save = oneAtATime(sendForm);

  function saveAsItChanges() {
    form.addEventListener("input", async ({ target }) => {
      clearTimeout(waitingToSave);
      waitingToSave = setTimeout(save, SAVE_MS);
      if (!target.matches("[data-reloads]")) return;
      await save();
      location.reload();
    });
    form.addEventListener("submit", () => {
      clearTimeout(waitingToSave);
      waitingToSave = null;
    });
    addEventListener("pagehide", () => waitingToSave && sendForm());
    one("nav").addEventListener("click", async (event) => {
      if (!waitingToSave || !event.target.href) return;
      event.preventDefault();
      await save();
      location.href = event.target.href;
    });
  }

  function followSliders() {
    const sliders = all("[type=range]");
    const simulate = oneAtATime(async () => {
      const reply = await request(`figures?${new URLSearchParams(sliders.map(({ name, value }) => [name, value]))}`);
      if (reply) one("#figures").innerHTML = await reply.text();
    });
    for (const slider of sliders) {
      slider.addEventListener("input", () => {
        for (const output of all(`output[for=${slider.id}]`)) output.value = slider.value;
        for (const outdated of all("[data-until-moved]")) outdated.hidden = true;
        for (const warning of all("[data-cut]")) warning.hidden = warning.dataset.cut === one("#cut_sum").value;
        simulate();
      });
    }
    simulate();
  }

  async function followJob() {
    const reply = await request("progress");
    if (reply?.status !== 204) {
      const stage = await reply?.text();
      if (stage && stage !== followJob.shown) one("#stage").innerHTML = followJob.shown = stage;
      setTimeout(followJob, POLL_MS);
    } else if ("here" in one("#job").dataset) {
      if (waitingToSave) await save();
      history.scrollRestoration = "manual";
      location.reload();
    } else {
      const link = Object.assign(document.createElement("a"), { href: one("#job").dataset.page });
      link.textContent = "It has ended. See its result";
      one("#job").replaceChildren(link);
    }
  }

  function takeFiles() {
    const { maxUpload, tooLarge } = document.body.dataset;
    const input = one("[type=file]");
    input.addEventListener("change", () => {
      const isTooLarge = input.files[0]?.size > maxUpload;
      complain(isTooLarge ? tooLarge : "");
      if (isTooLarge) input.value = "";
      else if (input.files.length && "upload" in input.form.dataset) input.form.requestSubmit();
    });
    addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
    addEventListener("drop", (event) => {
      if (!event.dataTransfer.files.length) return;
      event.preventDefault();
      input.closest("details").open = true;
      if (event.dataTransfer.files.length > 1) return complain("Drop one file.");
      input.files = event.dataTransfer.files;
      input.dispatchEvent(new Event("change"));
    });
  }

  function spreadPastedQuestions(event) {
    const questions = all("[data-question]");
    const lines = event.clipboardData.getData("text").split(/\r?\n/).map((line) => line.trim()).filter(Boolean);
    if (!questions.includes(event.target) || lines.length < 2) return;
    event.preventDefault();
    const fields = questions.slice(questions.indexOf(event.target));
    if (lines.length > fields.length) return complain(`Those are ${lines.length} lines, for ${fields.length} questions.`);
    lines.forEach((line, place) => (fields[place].value = line));
    form.dispatchEvent(new Event("input"));
  }

  function hostTest() {
    const frame = one("iframe");
    const show = (part, text) => (one(`[data-part=${part}]`).textContent = text);
    addEventListener("message", ({ source, data }) => {
      if (source !== frame.contentWindow) return;
      if (data.type === "hello") source.postMessage({ source: "catengine", type: "ready" }, location.origin);
      if (data.type === "height") frame.style.height = `${data.height + 2}px`;
      if (data.type === "answer") one("#result").hidden = true;
      if (data.type !== "review" && data.type !== "complete") return;
      show("class", data.classification ? `${data.classification} the cut-off` : "unknown");
      show("count", data.answers.filter(({ response }) => response !== null).length);
      const unanswered = data.unanswered_critical.map((item) => `${item} was skipped`);
      show("flags", [...data.flags, ...unanswered].join(", ") || "none");
      one("#result").hidden = false;
    });
  }

  // A double click sends a form once, and its second half does not press a button on the next page.
  let submitted = 0;
  addEventListener("submit", (event) => {
    if (Date.now() - submitted < DOUBLE_SUBMIT_MS) event.preventDefault();
    else submitted = Date.now();
  });
  addEventListener("click", (event) => event.detail > 1 && event.target.closest("button") && event.preventDefault());
  // Enter in a field would press the form's first button, which may answer a question.
  form?.addEventListener("keydown", (event) => event.key === "Enter" && event.target.matches("input") && event.preventDefault());
  addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
  addEventListener("paste", spreadPastedQuestions);
  addEventListener("load", () => location.hash && !one("[role=alert]:not([hidden])") && one(location.hash)?.scrollIntoView());

  // Another tab's old form would undo this one's changes, and offer its old downloads.
  otherTabs.onmessage = () => one("iframe") || waitingToSave || location.reload();
  if (performance.getEntriesByType("navigation")[0]?.redirectCount) otherTabs.postMessage("changed");

  if (form && "saves" in form.dataset) saveAsItChanges();
  if (one("#figures")) followSliders();
  if (one("#job")) followJob();
  if (one("[type=file]")) takeFiles();
  if (one("iframe")) hostTest();
})();
