// The client-side model of a session: its rows in tree order, and the values derived from them.

import { useMemo } from "preact/hooks";
import { fetchData, useLoader } from "viewer/shared/data-hooks.js";
import { expandSlices } from "viewer/shared/json.js";
import { appendQuery } from "viewer/shared/router.js";

const POLL_INTERVAL_MS = 1000;
const FAILED_STATUSES = ["error", "aborted", "refused"];

/** Poll session `id` and return its model. Each request sends the cached `version`, so the response is only a delta. */
export function useSession(id) {
  async function loadOutline(signal, previous) {
    const response = await fetchData(appendQuery(`sessions/${id}`, { version: previous?.version }), signal);
    return response.rows ? { ...response, rows: expandSlices(response.rows, previous?.rows) } : previous;
  }
  const { data, error } = useLoader(loadOutline, [id], POLL_INTERVAL_MS);
  return { data: useMemo(() => data && buildModel(data), [data]), error };
}

/**
 * Build the model from an outline. Each node wraps a row and adds its `parent`, its `children`, its enclosing `trace`
 * and its `events`.
 */
function buildModel({ version, session, events, rows }) {
  const nodes = [];
  const byId = new Map();
  const byStep = new Map();
  const ancestors = [];
  let end = Math.max(session.duration_s * 1000, 1);
  let start = end;
  for (const row of rows) {
    const depth = row.depth ?? 0;
    const parent = ancestors[depth - 1];
    const node = { row, depth, parent, index: nodes.length, events: [], children: [] };
    node.trace = row.kind === "trace" ? node : parent.trace;
    node.end = row.end ?? row.attempts?.at(-1).end ?? row.start;
    if (row.kind === "model") {
      node.isNewModel = node.trace.lastModelName !== row.name;
      node.trace.lastModelName = row.name;
    }
    parent?.children.push(node);
    ancestors[depth] = node;
    nodes.push(node);
    byId.set(row.id, node);
    if (row.step != null && !byStep.has(row.step)) byStep.set(row.step, node);
    start = Math.min(start, row.start);
    end = Math.max(end, node.end);
  }
  for (const event of events) {
    byId.get(event.span_id)?.events.push(event);
    for (const step of event.steps ?? []) if (byStep.has(step)) byStep.get(step).isEvidence = true;
  }
  const alerts = events.filter(isAlert);
  return { version, session, events, alerts, nodes, byId, byStep, start: Math.min(start, end - 1), end };
}

/** Return whether `event` is listed with the findings. An equivalent match in a replay is shown only on its step. */
export const isAlert = (event) => event.type !== "replay" || event.kind === "replay_miss";

export const hasFailed = ({ row }) => FAILED_STATUSES.includes(row.status);

export const hasProblem = (node) => hasFailed(node) || node.events.some(isAlert) || node.row.attempts?.length > 1;

/**
 * Return the node to select for one evidence `step` of `event`. In order of preference: a tool call identical to the
 * event's, a failed tool call, a call of the same tool, the step, and the event's own span.
 */
export function findEvidenceNode(model, event, step = event.steps?.[0]) {
  const eventNode = model.byId.get(event.span_id);
  const stepNode = model.byStep.get(step);
  const sameNameTools = stepNode?.children.filter(({ row }) => row.name === eventNode?.row.name) ?? [];
  const identicalTool = sameNameTools.find(({ row }) => row.summary === eventNode.row.summary);
  return identicalTool ?? stepNode?.children.find(hasFailed) ?? sameNameTools[0] ?? stepNode ?? eventNode;
}

/**
 * Return the node that `query` identifies, or undefined if it does not exist. If `query` has neither `span` nor `step`,
 * default to the first replay miss, or else the first step.
 */
export function findSelectedNode(model, query) {
  if (query.span || query.step) return model.byId.get(query.span) ?? model.byStep.get(Number(query.step));
  const miss = model.events.find((event) => event.kind === "replay_miss");
  return model.byId.get(miss?.span_id) ?? model.nodes[1] ?? model.nodes[0];
}

/** Return the URL parameters that select a node. */
export const getNodeQuery = ({ row }) => ({ step: row.step, span: row.kind === "model" ? null : row.id });

export function getAgentName({ row, parent }) {
  if (row.trace.auxiliary) return `Auxiliary (${row.trace.auxiliary.replaceAll("_", " ")})`;
  return row.name || (parent ? "Sub-agent" : "Agent");
}

export const getDisplayStatus = (row, session) =>
  row.status === "unanswered" && session.status === "running" ? "waiting" : row.status;
