// The Context growth view: one trace's context size per step, by message kind.

import { useMemo } from "preact/hooks";
import { getAgentName } from "viewer/session/model.js";
import { Chart, Meter, sumValues } from "viewer/shared/chart.js";
import { AsyncContent, Section } from "viewer/shared/components.js";
import { fetchData, useLoader } from "viewer/shared/data-hooks.js";
import { formatCompact, formatPercent } from "viewer/shared/format.js";
import { html } from "viewer/shared/html.js";
import { useShortcuts } from "viewer/shared/shortcuts.js";

const SERIES = [
  { key: "system", name: "System prompt", color: 5 },
  { key: "tools", name: "Tool definitions", color: 3 },
  { key: "user", name: "User", color: 2 },
  { key: "assistant", name: "Assistant", color: 0 },
  { key: "tool", name: "Tool results", color: 1 },
];
const MAX_COLUMNS = 120;
const MAX_LARGEST_RESULTS = 5;
const POLL_INTERVAL_MS = 3000;

const getSeriesValues = (point) => SERIES.map(({ key }) => point[key] ?? 0);

export function ContextGrowth({ model, selected, selectNode, tabs }) {
  const latest = useMemo(() => ({}), []);
  latest.version = model.version;
  // The endpoint reads the whole session, so fetch at most once per poll, and only if `model.version` has changed.
  async function loadGrowth(signal, previous) {
    const { version } = latest;
    return previous?.version === version
      ? previous
      : { version, ...(await fetchData(`sessions/${model.session.id}/growth`, signal)) };
  }
  const loadState = useLoader(loadGrowth, [model.session.id], POLL_INTERVAL_MS);
  const trace = (selected ?? model.nodes[0]).trace;
  const createMoveHandler = (offset) => () => selectNode(model.byStep.get((selected?.row.step ?? 0) + offset));
  useShortcuts({
    j: createMoveHandler(1),
    ArrowRight: createMoveHandler(1),
    k: createMoveHandler(-1),
    ArrowLeft: createMoveHandler(-1),
  });
  const traces = model.nodes.filter((node) => node.row.kind === "trace");
  const handleTraceChange = (event) => selectNode(traces[event.target.selectedIndex].children[0]);
  return html`
    <div class="pane-head">
      ${tabs}
      ${
        traces.length > 1 &&
        html`
          <select aria-label="Trace" onChange=${handleTraceChange}>
            ${traces.map(
              (traceNode) => html`
                <option selected=${traceNode === trace}>${getAgentName(traceNode)}: ${traceNode.row.summary}</option>
              `,
            )}
          </select>
        `
      }
    </div>
    <div class="pane-body">
      <${AsyncContent} state=${loadState}>
        ${({ steps }) => {
          const points = steps.filter((point) => point.trace_id === trace.row.id);
          if (!points.length)
            return html`
              <p class="text-muted">This trace has no model calls.</p>
            `;
          return html`
            <${GrowthCharts}
              points=${points}
              step=${selected?.row.step}
              onSelect=${(step) => selectNode(model.byStep.get(step))}
            />
          `;
        }}
      <//>
      <${LargestResults} trace=${trace} selectNode=${selectNode} />
    </div>
  `;
}

function GrowthCharts({ points, step, onSelect }) {
  const pointsPerColumn = Math.ceil(points.length / MAX_COLUMNS);
  const columns = [];
  for (let index = 0; index < points.length; index += pointsPerColumn) {
    const group = points.slice(index, index + pointsPerColumn);
    const point = group.reduce((a, b) => (sumValues(getSeriesValues(b)) > sumValues(getSeriesValues(a)) ? b : a));
    columns.push({
      step: point.step,
      label: group[0].step,
      title: `Step ${point.step}`,
      note: group.length > 1 && `The largest of steps ${group[0].step} to ${group.at(-1).step}`,
      values: getSeriesValues(point),
      referenceValue: point.input_tokens,
      selected: group.some((member) => member.step === step),
    });
  }
  const selectedPoint = points.find((point) => point.step === step) ?? points.at(-1);
  const total = sumValues(getSeriesValues(selectedPoint));
  const renderBreakdownRow = ({ key, name, color }) => html`
    <div class="breakdown-row">
      <span>${name}</span>
      <${Meter} fraction=${selectedPoint[key] / total} color=${color} />
      <span class="numeric">~${formatCompact(selectedPoint[key])}</span>
      <span class="numeric">${formatPercent(selectedPoint[key] / total)}</span>
    </div>
  `;
  return html`
    <${Section} title="Tokens in the context" note="By step. The breakdown is an estimate.">
      <${Chart}
        label="Tokens in the context, by step"
        series=${SERIES}
        columns=${columns}
        formatValue=${formatCompact}
        referenceLabel="Input tokens"
        onSelect=${(column) => onSelect(column.step)}
      />
    <//>
    ${
      total > 0 &&
      html`
        <${Section} title="Context breakdown at step ${selectedPoint.step}">
          ${SERIES.filter(({ key }) => selectedPoint[key]).map(renderBreakdownRow)}
        <//>
      `
    }
  `;
}

function LargestResults({ trace, selectNode }) {
  const tools = trace.children.flatMap((step) => step.children).filter(({ row }) => row.kind === "tool" && row.tokens);
  const largest = tools.sort((a, b) => b.row.tokens - a.row.tokens).slice(0, MAX_LARGEST_RESULTS);
  const renderResult = (node) => html`
    <button class="breakdown-row" onClick=${() => selectNode(node)}>
      <span class="truncate mono">
        ${node.row.name}${" "}
        <span class="text-muted">${node.row.summary}</span>
      </span>
      <${Meter} fraction=${node.row.tokens / largest[0].row.tokens} color=${1} />
      <span class="numeric">~${formatCompact(node.row.tokens)}</span>
      <span class="numeric">step ${node.row.step}</span>
    </button>
  `;
  return (
    largest.length > 0 &&
    html`
      <${Section} title="Largest tool results">${largest.map(renderResult)}<//>
    `
  );
}
