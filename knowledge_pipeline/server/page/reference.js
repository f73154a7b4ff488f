// The API's routes, from its OpenAPI document.

import { request } from "./api.js";
import { el, table } from "./dom.js";
import { t } from "./words.js";

export async function reference() {
  const api = await (await request("openapi.json")).json();
  const routes = Object.entries(api.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => route(api, method, path, operation)),
  );
  return [el("div.row", el("h1", "API"), el("a.source", { href: "openapi.json" }, "openapi.json")), routes];
}

const nameOf = (reference) => reference.split("/").at(-1);

function typeOf(schema) {
  if (schema.$ref) return nameOf(schema.$ref);
  if (schema.enum) return schema.enum.join(" | ");
  if (schema.anyOf) return schema.anyOf.map(typeOf).join(" | ");
  return schema.items ? `[${typeOf(schema.items)}]` : (schema.type ?? "any");
}

function route(api, method, path, { description, parameters = [], requestBody, responses }) {
  const note = (schema) => schema.description ?? schema.anyOf?.[0].description;
  const fields = (title, holder) => {
    const reference = holder?.content?.["application/json"]?.schema.$ref;
    if (!reference) return null;
    const properties = Object.entries(api.components.schemas[nameOf(reference)].properties);
    return listing(title, properties.map(([name, schema]) => [name, typeOf(schema), note(schema)]));
  };
  return el(
    "details.card.route",
    el("summary", el("span.badge.current", method.toUpperCase()), " ", el("code", path), el("p.quiet", description)),
    parameters.length > 0 && listing("Parameters", parameters.map((p) => [p.name, typeOf(p.schema), p.description])),
    fields("Request", requestBody),
    fields("Response", responses[200] ?? responses[202]),
  );
}

const listing = (title, rows) => [el("h3", t(title)), table(["Name", "Type", "Meaning"], rows)];
