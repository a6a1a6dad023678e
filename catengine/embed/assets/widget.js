// <catengine-test>: an adaptive test as a web component. All text is set as text, never as markup.
(() => {
  if (customElements.get("catengine-test")) return;
  const HOME = new URL(".", document.currentScript?.src || "http://localhost/").href;
  const PREVIEW = "Preview. These are topic labels, not the questions. Not for use with respondents.";
  const BEFORE_WORDING = { offline: "No connection. Trying again…", failed: "This questionnaire cannot be opened." };

  const STYLE = new CSSStyleSheet();
  STYLE.replaceSync(`
    :host { display: block; max-width: 36rem; margin: 0 auto; --accent: var(--catengine-accent, #0b5c8a); }
    * { box-sizing: border-box; }
    [hidden] { display: none !important; }
    .test { font-size: 1.0625rem; line-height: 1.45; text-align: start; color: #1f2937; background: #fff;
            padding: .5rem 1rem; border-radius: .6rem; white-space: normal; overflow-wrap: anywhere; }
    p { margin: .6rem 0; white-space: pre-line; }
    .title { font-size: 1rem; font-weight: 600; color: #4b5563; margin: .5rem 0; }
    .notice { background: #fff7e6; border: 1px solid #b26a00; border-radius: .5rem; padding: .5rem .8rem; font-size: .9rem; }
    .notice:empty { padding: 0; border: 0; margin: 0; }
    fieldset { border: 0; padding: 0; margin: 1.2rem 0 0; min-width: 0; }
    legend, .done { font-size: 1.3rem; font-weight: 600; padding: 0; margin-bottom: .8rem; white-space: pre-line; }
    .done { margin-top: 1.2rem; }
    legend small { display: block; font-size: .9rem; font-weight: 400; color: #4b5563; }
    [tabindex="-1"]:focus { outline: none; }
    label { display: flex; gap: .8rem; align-items: center; min-height: 3.2rem; margin: .5rem 0; padding: .6rem 1rem;
            border: 1px solid #858d99; border-radius: .6rem; cursor: pointer; }
    label:has(:checked) { border-color: var(--accent); box-shadow: 0 0 0 1px var(--accent); background: #eef6fb; }
    input { flex: none; width: 1.25rem; height: 1.25rem; margin: 0; accent-color: var(--accent); }
    input:focus-visible, button:focus-visible, summary:focus-visible, a:focus-visible {
      outline: 3px solid var(--accent); outline-offset: 2px; }
    .buttons { display: flex; flex-wrap: wrap; gap: .5rem; margin-top: 1rem; }
    button { font: inherit; min-height: 3rem; padding: 0 1rem; border: 1px solid #858d99; border-radius: .6rem;
             color: var(--accent); background: #fff; cursor: pointer; touch-action: manipulation; }
    button[type="submit"] { flex: 1 0 100%; color: #fff; background: var(--accent); border-color: var(--accent); font-weight: 600; }
    .skip { margin-inline-start: auto; }
    [aria-busy="true"] button { opacity: .6; }
    details, .urgent { margin: 1.2rem 0; padding: .2rem 1rem; border-radius: .6rem; background: #f1f5f9; }
    .urgent { border-inline-start: 4px solid var(--accent); }
    .urgent:empty { margin: 0; padding: 0; border: 0; }
    summary { padding: .6rem 0; color: var(--accent); font-weight: 600; cursor: pointer; }
    a { color: var(--accent); display: inline-block; padding: .3rem 0; }
  `);

  function element(tag, attributes = {}, ...children) {
    const node = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.append(...children.filter(Boolean));
    return node;
  }

  // Per tab: it outlasts a reload, and the next person at this computer does not inherit it.
  class Memory {
    constructor(participant, parts) {
      this.key = JSON.stringify(["catengine", participant, ...parts]);
      // With no participant id, only a reload is surely the same person.
      const arrived = performance.getEntriesByType("navigation")[0]?.type === "navigate";
      if (!participant && arrived && parent === window) this.set(null);
    }

    get() {
      try {
        return JSON.parse(sessionStorage.getItem(this.key));
      } catch {
        return null; // some browsers deny storage to an iframe
      }
    }

    set(value) {
      try {
        sessionStorage.setItem(this.key, JSON.stringify(value));
      } catch {
        // The test still runs, but a reload starts it anew.
      }
    }
  }

  class Service {
    constructor(address, start, given, onConnection) {
      this.base = new URL(address.replace(/\/?$/, "/"), document.baseURI);
      this.start = start;
      this.given = given; // a session that the host began, or kept
      this.onConnection = onConnection;
      this.memory = new Memory(start.participant, [this.base.href, start]);
    }

    // Tries until the service answers. That is safe: an answer that arrived twice is recorded once.
    async request(path, body) {
      const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
      for (let wait = 500; ; wait = Math.min(2 * wait, 5000)) {
        try {
          const reply = await fetch(new URL(path, this.base), { ...options, signal: AbortSignal.timeout(15000) });
          if (reply.status < 500 && reply.status !== 429) {
            const data = await reply.json();
            this.onConnection(true);
            return { status: reply.status, data };
          }
        } catch {
          console.warn("catengine: the service is out of reach, or has not allowed this site with --origin.");
        }
        this.onConnection(false);
        await new Promise((resolve) => setTimeout(resolve, wait));
      }
    }

    // A 409 carries the session as it now stands.
    static usable({ status, data }) {
      if (status >= 400 && status !== 409) throw new Error(`catengine: ${data.detail}`);
      return data;
    }

    async wording() {
      const query = this.start.test ? `?test=${encodeURIComponent(this.start.test)}` : "";
      return Service.usable(await this.request(`wording${query}`));
    }

    async open() {
      const id = this.given || this.memory.get();
      let reply = id && (await this.request(`sessions/${encodeURIComponent(id)}`));
      if (!reply || (reply.status === 404 && !this.given)) reply = await this.request("sessions", this.start);
      const state = Service.usable(reply);
      this.memory.set((this.id = state.id));
      return state;
    }

    // If another tab got in between, what was chosen last still counts: it goes in as a change.
    async send(kind, body, tries = 3) {
      const reply = await this.request(`sessions/${this.id}/${kind}`, body);
      const state = Service.usable(reply);
      const stored = state.history.find(({ item }) => item.id === body.item);
      if (reply.status === 409 && stored && stored.response !== body.response && tries > 0) {
        return this.send("changes", { ...body, revision: state.revision }, tries - 1);
      }
      return { ...state, unconfirmed: reply.status === 409 && stored?.response !== body.response };
    }

    forget() {
      this.memory.set(null);
    }
  }

  // One person's test, in the element that hosts it.
  class Run {
    #host;
    #touched = 0; // when a finger last left the screen, and when the question on show appeared
    #shown = 0;
    #state; // the session, as the backend last gave it
    #place; // which of its questions is on show; history.length is the pending one
    #told = new Set(); // the flags that the host has heard of
    #busy = false;
    #mayBeAnother = false;
    #view = element("div");
    #status = element("p", { class: "notice", role: "status" });
    #urgent = element("div", { class: "urgent", role: "alert" });
    #inReach = element("details", { hidden: "" });

    constructor(host) {
      this.#host = host;
      Object.assign(this, { wording: host.wording, backend: host.backend });
      const frame = element("div", { class: "test" }, this.#view, this.#status, this.#urgent, this.#inReach);
      host.shadowRoot.replaceChildren(frame);
      frame.addEventListener("touchend", (event) => (this.#touched = event.timeStamp), { passive: true });
      // The second half of a double click or tap would land on the next question.
      const isEcho = ({ detail, timeStamp }) => detail > 1 || (this.#touched > this.#shown && timeStamp - this.#shown < 300);
      const dropEcho = (event) => {
        if (!this.#busy && !isEcho(event)) return;
        event.preventDefault();
        event.stopPropagation();
      };
      this.#view.addEventListener("click", dropEcho, true);
      const start = Object.fromEntries(["test", "participant", "group"].map((name) => [name, this.#host.getAttribute(name) || null]));
      const onConnection = (up) => this.#say(up ? null : "offline");
      this.backend ??= new Service(this.#host.getAttribute("service") ?? HOME, start, this.#host.getAttribute("session"), onConnection);
      this.#attempt(async () => {
        const wording = (this.wording ??= await this.backend.wording());
        Object.assign(frame, { lang: wording.language, dir: wording.direction });
        const level = this.#host.getAttribute("heading-level") ?? "2";
        if (wording.preview) frame.prepend(element("p", { class: "notice", lang: "en" }, PREVIEW));
        this.#view.before(element("div", { class: "title", role: "heading", "aria-level": level }, wording.title));
        this.#inReach.append(element("summary", {}, wording.interface.help), ...this.#help());
        this.#inReach.hidden = false;
        this.#state = await this.backend.open();
        // An iframe cannot tell a reload from the next person, so it hands on no finished test, and offers a new start.
        const unknown = parent !== window && !start.participant && !host.getAttribute("session");
        if (unknown && !this.#state.item) {
          this.backend.forget();
          this.#state = await this.backend.open();
        }
        this.#mayBeAnother = unknown && this.#state.history.length > 0;
        this.#tell("start");
        this.#adopt(this.#state, false);
      });
    }

    #say(key) {
      this.#status.textContent = key ? (this.wording?.interface ?? BEFORE_WORDING)[key] : "";
    }

    #tell(type, detail) {
      const options = { detail: { session: this.#state?.id, ...detail }, bubbles: true, composed: true };
      this.#host.dispatchEvent(new CustomEvent(`catengine-${type}`, options));
    }

    async #attempt(work) {
      if (this.#busy) return;
      this.#view.setAttribute("aria-busy", (this.#busy = true));
      try {
        await work();
      } catch (error) {
        console.error(error);
        this.#view.replaceChildren();
        this.#say("failed");
        this.#tell("failed");
        if (this.wording) this.#showHelp();
      }
      this.#view.setAttribute("aria-busy", (this.#busy = false));
    }

    #help() {
      const { text, links } = this.wording.help;
      const link = ({ url, label }) => element("a", { href: url, target: "_blank", rel: "noreferrer" }, label);
      return [element("p", {}, text), ...links.map((one) => element("p", {}, link(one)))];
    }

    #showHelp() {
      if (this.#urgent.hasChildNodes()) return;
      this.#urgent.append(...this.#help());
      this.#inReach.hidden = true;
      this.#urgent.scrollIntoView({ block: "nearest", behavior: "smooth" });
    }

    #adopt(state, focus, place = state.history.length) {
      this.#state = state;
      for (const item of state.flags.filter((item) => !this.#told.has(item))) {
        this.#told.add(item);
        this.#showHelp();
        this.#tell("flag", { item });
      }
      if (state.item) return this.#ask(Math.min(place, state.history.length), focus);
      this.#finish(focus);
      this.#tell("complete", { flags: state.flags, ...state.result, ...state.forHost });
    }

    #respond(item, response) {
      const { history, revision } = this.#state;
      const earlier = history[this.#place];
      return this.#attempt(async () => {
        if (earlier?.response === response) return this.#ask(this.#place + 1, true);
        this.#view.querySelector("fieldset").disabled = true; // what is on show is what is being sent
        const state = await (earlier
          ? this.backend.send("changes", { item, response, revision })
          : this.backend.send("answers", { item, response }));
        if (!state.unconfirmed) this.#tell("answer", { item, response });
        this.#adopt(state, true, earlier && this.#place + 1);
      });
    }

    #button(key, action) {
      const button = element("button", { class: key, type: action ? "button" : "submit" }, this.wording.interface[key]);
      if (action) button.addEventListener("click", action);
      return button;
    }

    #restartButton() {
      return this.#button("again", () => {
        this.backend.forget();
        location.reload();
      });
    }

    #show(focus, target, ...nodes) {
      this.#say(null);
      this.#shown = performance.now();
      this.#view.replaceChildren(...nodes.filter(Boolean));
      if (focus) target.focus();
    }

    #ask(place, focus) {
      const { item, response } = this.#state.history[(this.#place = place)] ?? this.#state;
      const words = this.wording.interface;
      const number = element("small", {}, words.question.replace("{n}", place + 1));
      const legend = element("legend", { tabindex: "-1" }, number, item.text);
      const choices = item.options.map(({ code, label }) => {
        const input = element("input", { type: "radio", name: "response", value: code });
        input.checked = code === response;
        if (item.help_on.includes(code)) input.addEventListener("change", () => this.#showHelp());
        return element("label", {}, input, label);
      });
      const buttons = [
        this.#button("next"),
        place > 0 && this.#button("back", () => this.#ask(place - 1, true)),
        this.#button("skip", () => this.#respond(item.id, null)),
        this.#mayBeAnother && this.#restartButton(),
      ];
      const fields = element("fieldset", { "data-item": item.id }, legend, ...choices);
      const form = element("form", {}, fields, element("div", { class: "buttons" }, ...buttons));
      form.addEventListener("submit", (event) => {
        event.preventDefault();
        const chosen = form.querySelector(":checked");
        if (chosen) this.#respond(item.id, Number(chosen.value));
        else this.#say("choose");
      });
      this.#show(focus, legend, item.instructions && element("p", {}, item.instructions), form);
    }

    #finish(focus) {
      const words = this.wording.interface;
      const { classification, score } = this.#state.result ?? {};
      const done = element("p", { class: "done", tabindex: "-1" }, words.done);
      const lines = [words[classification], score != null && words.score.replace("{score}", score)];
      const restart = this.#host.hasAttribute("restartable") && this.#restartButton();
      this.#show(focus, done, done, ...lines.map((line) => line && element("p", {}, line)), restart);
      done.after(this.#urgent);
      this.#showHelp();
    }
  }

  class Test extends HTMLElement {
    static Memory = Memory;
    static observedAttributes = ["participant", "test", "group", "session"];
    #running; // the attributes that the present run began with

    connectedCallback() {
      if (!this.shadowRoot) this.attachShadow({ mode: "open" }).adoptedStyleSheets = [STYLE];
      const wanted = JSON.stringify(Test.observedAttributes.map((name) => this.getAttribute(name)));
      if (wanted !== this.#running) new Run(this);
      this.#running = wanted;
    }

    // Another participant must never answer into the last one's session.
    attributeChangedCallback() {
      if (this.#running) queueMicrotask(() => this.connectedCallback());
    }
  }

  customElements.define("catengine-test", Test);
})();
