// Takes a test through fhir-kit-client, and checks every reply with the fhir package's validator.
// node fhir_client.mjs PACKAGES BASE KEY CODE
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const [packages, baseUrl, bearerToken, code] = process.argv.slice(2);
const require = createRequire(`${packages}/`);
const { Client } = await import(pathToFileURL(`${packages}/node_modules/fhir-kit-client/dist/index.js`));
const validator = new (require("fhir").Fhir)();
const client = new Client({ baseUrl, bearerToken });

function valid(resource) {
  const errors = validator.validate(resource, { errorOnUnexpected: true }).messages.filter((one) => one.severity === "error");
  if (errors.length) throw new Error(JSON.stringify(errors));
  return resource;
}

valid(await client.capabilityStatement());
const found = valid(await client.search({ resourceType: "Questionnaire", searchParams: { status: "active" } }));
const form = valid(await client.read({ resourceType: "Questionnaire", id: found.entry[0].resource.id }));
let response = {
  resourceType: "QuestionnaireResponse",
  status: "in-progress",
  questionnaire: "#q",
  contained: [{ resourceType: "Questionnaire", id: "q", status: "active", derivedFrom: [form.url] }],
};
for (;;) {
  response = valid(await client.operation({ name: "$next-question", resourceType: "Questionnaire", input: response }));
  if (response.status === "completed") break;
  const { linkId, answerOption } = response.contained[0].item.at(-1);
  (response.item ??= []).push({ linkId, answer: [answerOption[code]] });
}
console.log(JSON.stringify(response));
