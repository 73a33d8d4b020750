// Serves API requests from the data that `web/html_export.py` embeds in an exported page.

import { expandSlices, isRecord, parseJson } from "viewer/shared/json.js";

const element = document.getElementById("recording");
const recording = element && parseJson(element.textContent);

/** The id of the exported session, or null if this page is not an export. */
export const exportedSessionId = recording?.session_id ?? null;

export async function fetchFromExport(path) {
  const [, callId, contextSuffix] = path.match(/^calls\/(\w+)(\/context)?$/) ?? [];
  const entries = callId ? recording.calls : recording.answers;
  if (!Object.hasOwn(entries, callId ?? path)) throw new Error(`This export does not contain ${path}.`);
  if (!callId) return resolveReferences(entries[path]);
  return contextSuffix ? buildContext(entries[callId]) : buildExchange(entries[callId]);
}

function buildContext(call) {
  return { messages: resolveReferences([...call.fields, ...buildHistory(call).map((entry) => entry.message)]) };
}

function buildExchange(call) {
  const exchange = resolveReferences(call.exchange);
  if (call.sent && call.history_field) {
    const sentEntries = resolveReferences(
      buildHistory(call)
        .slice(-call.sent)
        .map((entry) => entry.sent),
    );
    exchange.request.body[call.history_field] = call.bare ? sentEntries[0] : sentEntries;
  }
  return exchange;
}

/** Return the full history of `lastCall`. Each call stores its history as slices of its predecessor's. */
function buildHistory(lastCall) {
  const chain = [];
  for (let call = lastCall; call; call = recording.calls[call.previous_id]) chain.push(call);
  return chain.reduceRight((previousHistory, call) => expandSlices(call.history, previousHistory), []);
}

/**
 * Return a deep copy of `value` in which each reference (`recording.mark` followed by an index) is replaced by that
 * element of `recording.pool`.
 */
function resolveReferences(value) {
  if (typeof value === "string" && value.startsWith(recording.mark)) {
    return resolveReferences(recording.pool[value.slice(recording.mark.length)]);
  }
  if (Array.isArray(value)) return value.map(resolveReferences);
  if (!isRecord(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, child]) => [name, resolveReferences(child)]));
}
