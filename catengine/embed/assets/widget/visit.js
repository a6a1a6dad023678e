// Whose test a page may show. The tab keeps a note for each named person's test.
//
// - With no participant and no session, every arrival begins a new test.
// - A reload resumes. Opening the link again resumes a session, and a participant's unfinished test in the same tab.
// - Back, Forward and the idle limit close the page. It then shows no answers, and offers to go on unless someone else
//   has used the tab since. A participant's link then starts anew, unless no question was left.
// - Once someone else's test begins in the tab, only its session's link resumes the earlier one.
// - Earlier answers are shown only in the tab that was open for them, until its page is closed.
// - An iframe that is not told of its host's arrival resumes an unfinished test only if the tab has visited no other
//   page since. Where it has no storage, only #session=ID resumes.

const NOTES = "catengine-visits";

// How this page was reached: "new", "reload", "back", or "unknown" in an iframe, which cannot tell.
const Arrival = {
  first: { navigate: parent === window ? "new" : "unknown", back_forward: "back" }[
    performance.getEntriesByType("navigation")[0]?.type
  ] ?? "reload",
  touched: false,
  used: new Set(),

  // It explains only a test that starts with the page. After that, the host has a reason of its own to start one.
  of(key) {
    const withPage = !this.touched && !this.used.has(key);
    this.used.add(key);
    return withPage ? this.first : "new";
  },
};
for (const type of ["pointerdown", "keydown"]) addEventListener(type, () => (Arrival.touched = true), true);

class Visit {
  static #owners = new Map(); // the latest visit under each key, which alone may write its note

  #keyWithoutSession; // a host that hands a session back names the same visit

  static #read() {
    return ifStorageWorks(() => JSON.parse(sessionStorage.getItem(NOTES)) ?? {});
  }

  static #edit(change) {
    const notes = Visit.#read() ?? {};
    change(notes);
    ifStorageWorks(() => sessionStorage.setItem(NOTES, JSON.stringify(notes)));
  }

  static endAll() {
    Visit.#edit((notes) => Object.values(notes).forEach((note) => (note.kept = null)));
  }

  constructor({ participant, session, test, group }, source, isOnPage) {
    this.person = participant ?? session;
    this.key = JSON.stringify([participant, session, test, group, source]);
    this.#keyWithoutSession = JSON.stringify([participant, null, test, group, source]);
    Object.assign(this, { session, isOnPage });
    Visit.#owners.set(this.key, this);
  }

  // Returns { closed, mayGoOn }, { finished }, the note of a visit that goes on, or {} for a new visit.
  // A new visit shows nothing that its session already holds: a link can be opened from the browser's history.
  admit(arrival, idleLimit) {
    if (!this.person) return {};
    const notes = Visit.#read();
    const noted = notes?.[this.key] ?? this.#begunAs(notes?.[this.#keyWithoutSession]);
    const note = noted?.unopened && arrival !== "back" ? undefined : noted;
    const current = Boolean(note?.kept) && Date.now() - note.active < idleLimit;
    // An iframe does see the length of the tab's history, which a reload leaves as it is.
    const wasElsewhere = current && note.stage !== "done" && note.pages !== history.length;
    const closed = {
      back: Boolean(note) || !notes,
      reload: note && !current,
      unknown: note?.replaced || wasElsewhere || (this.session && note && !current),
    }[arrival];
    if (closed) {
      this.end();
      return { closed: true, mayGoOn: note?.replaced ? arrival === "unknown" && !this.session : Boolean(note) };
    }
    const resumable = { reload: ["asking", "review", "done"], unknown: ["asking", "review"] }[arrival] ?? ["asking"];
    if (current && (this.session || resumable.includes(note.stage))) return note;
    // "Go on" is no request for a second test.
    if (arrival === "confirmed" && !this.session && ["review", "done"].includes(note?.stage)) return { finished: true };
    this.replaceOthers();
    this.keep({ unopened: true }); // even if no question ever shows, Back must not lead the next person here
    return {};
  }

  #begunAs(note) {
    return note?.kept === this.session ? note : undefined;
  }

  // Someone else has this device now, so earlier people's tests cannot be resumed on it.
  replaceOthers() {
    Visit.#edit((notes) => {
      for (const [key, { person }] of Object.entries(notes)) {
        if (person !== this.person && !Visit.#owners.get(key)?.isOnPage()) notes[key] = { person, replaced: true };
      }
    });
  }

  keep(fields) {
    if (!this.person || Visit.#owners.get(this.key) !== this) return;
    Visit.#edit((notes) => (notes[this.key] = { person: this.person, active: Date.now(), pages: history.length, ...fields }));
  }

  end() {
    if (Visit.#owners.get(this.key) !== this) return;
    Visit.#edit((notes) => notes[this.key] && (notes[this.key].kept = null));
  }
}

if (Arrival.first === "back") Visit.endAll();
