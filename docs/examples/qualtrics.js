// For Qualtrics, where it is untried. Declare the embedded data __js_cat_session in the survey flow, give a text
// question this script, and allow your Qualtrics address with --origin.
Qualtrics.SurveyEngine.addOnload(function () {
  const service = "https://your.host", frame = document.createElement("iframe");
  frame.src = service + "/?participant=${e://Field/ResponseID}&arrival=" + performance.getEntriesByType("navigation")[0].type;
  frame.title = "Questionnaire";
  frame.style.cssText = "width: 100%; border: 0";
  const unavailable = document.createElement("p");
  this.getQuestionContainer().append(unavailable, frame);
  this.hideNextButton();
  const waiting = setTimeout(() => {
    unavailable.textContent = "The questionnaire has not loaded. You can reload this page, or go on without it.";
    this.showNextButton();
  }, 5000);
  for (const type of ["pointerdown", "keydown"]) {
    addEventListener(type, () => frame.contentWindow?.postMessage({ source: "catengine", type: "active" }, service), true);
  }
  addEventListener("message", ({ origin, source, data }) => {
    if (origin !== service || source !== frame.contentWindow) return;
    if (data.type === "height") frame.style.height = data.height + "px";
    if (data.type === "start") Qualtrics.SurveyEngine.setJSEmbeddedData("cat_session", data.session);
    if (!["start", "complete", "failed"].includes(data.type)) return;
    clearTimeout(waiting);
    unavailable.remove();
    if (data.type === "start") this.hideNextButton();
    else this.showNextButton();
  });
});
