// What every staff page needs, also before a sign-in: each form is sent once, and Back shows no old page.
(() => {
  const DOUBLE_SUBMIT_MS = 5000;

  addEventListener("pagehide", ({ persisted }) => persisted && document.body.replaceChildren());
  addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
  addEventListener("click", (event) => {
    const { target } = event;
    if (target.matches("[data-print]")) print();
    if (target.matches("[data-reload]")) location.replace(location.pathname);
    if (target.matches("[data-replace]")) {
      event.preventDefault();
      location.replace(target.href);
    }
  });
  // The second half of a double click can land on the next page, whose button would then confirm what nobody has read.
  addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
  });
  // A double click sends a form once. Each form has its own time, because a download leaves the page open.
  const submitted = new WeakMap();
  addEventListener("submit", (event) => {
    const question = event.submitter?.dataset.confirm;
    const again = event.target.method === "post" && Date.now() - (submitted.get(event.target) ?? 0) < DOUBLE_SUBMIT_MS;
    if (again || (question && !confirm(question))) event.preventDefault();
    else submitted.set(event.target, Date.now());
  });
  // A reload must not send the form again, which would replace the password that is on show.
  if (document.querySelector("[data-once]")) history.replaceState(null, "", location.href);
})();
