// The time axis and one lane per trace. Dragging across a lane zooms; clicking selects the nearest span.

import { useMemo, useState } from "preact/hooks";
import { getAgentName } from "viewer/session/model.js";
import { computeTicks, getSegments, projectOntoAxis } from "viewer/session/timeline.js";
import { formatCount } from "viewer/shared/format.js";
import { html } from "viewer/shared/html.js";

const MAX_LANES = 6;
const COLUMN_COUNT = 400;
const SEGMENT_KINDS = ["tool", "waiting", "receiving", "pending", "failed"];

export function Lanes({ model, selected, selectNode, zoom }) {
  const [from, to] = zoom.range;
  const lanes = useMemo(() => buildLanes(model.nodes), [model]);
  const lanePaths = useMemo(() => lanes.map((lane) => renderLanePaths(lane.spans, zoom.range)), [lanes, from, to]);
  const [drag, setDrag] = useState(null);
  function getPointerTime(event) {
    const bounds = event.currentTarget.getBoundingClientRect();
    return from + Math.min(Math.max((event.clientX - bounds.left) / bounds.width, 0), 1) * (to - from);
  }
  const createPointerHandlers = (lane) => ({
    onPointerDown(event) {
      event.currentTarget.setPointerCapture(event.pointerId);
      setDrag({ from: getPointerTime(event), to: getPointerTime(event) });
    },
    onPointerMove: (event) => drag && setDrag({ ...drag, to: getPointerTime(event) }),
    onPointerUp(event) {
      if (!drag) return;
      const [time, width] = [getPointerTime(event), Math.abs(getPointerTime(event) - drag.from)];
      if (width > (to - from) / 50) zoom.zoomTo((time + drag.from) / 2, width);
      else selectNode(findNearestSpan(lane.spans, time));
      setDrag(null);
    },
  });
  const markerInterval = drag
    ? { start: Math.min(drag.from, drag.to), end: Math.max(drag.from, drag.to) }
    : selected && { start: selected.row.start, end: selected.end };
  const markerPosition = markerInterval && projectOntoAxis(markerInterval, zoom.range);
  const renderTick = ({ time, label }) => html`
    <span style=${{ left: `${((time - from) / (to - from)) * 100}%` }}>${label}</span>
  `;
  return html`
    ${lanes.map(
      (lane, index) => html`
        <div class="lane timeline-grid">
          <div class="truncate" onClick=${() => selectNode(lane.traces[0])}>${renderLaneLabel(lane.traces)}</div>
          <div class="track" title="Drag to zoom" ...${createPointerHandlers(lane)}>
            <svg viewBox="0 0 ${COLUMN_COUNT} 1" preserveAspectRatio="none" aria-hidden="true">${lanePaths[index]}</svg>
            ${
              markerPosition &&
              html`
                <i
                  class="selection-marker"
                  style=${{ left: `${markerPosition.left}%`, width: `${markerPosition.width}%` }}
                />
              `
            }
          </div>
        </div>
      `,
    )}
    <div class="axis timeline-grid">
      <span>Step</span>
      <span class="numeric">Tokens</span>
      <span class="numeric">Time</span>
      <div class="track">${computeTicks(zoom.range, model.start).map(renderTick)}</div>
    </div>
  `;
}

function renderLaneLabel(traces) {
  if (traces.length > 1)
    return html`
      <span class="text-secondary">${formatCount(traces.length, "more trace")}</span>
    `;
  return html`
    <strong>${getAgentName(traces[0])}</strong>
    <bdi class="text-muted">${traces[0].row.summary}</bdi>
  `;
}

/** Return one lane per trace, up to `MAX_LANES`. The last lane also contains all remaining traces. */
function buildLanes(nodes) {
  const lanes = [];
  const laneByTrace = new Map();
  for (const node of nodes) {
    if (node.row.kind !== "trace") {
      laneByTrace.get(node.trace).spans.push(node);
      continue;
    }
    if (lanes.length < MAX_LANES) lanes.push({ traces: [], spans: [] });
    lanes.at(-1).traces.push(node);
    laneByTrace.set(node, lanes.at(-1));
  }
  return lanes;
}

/**
 * Return one SVG path per segment kind. Segments are rasterized into `COLUMN_COUNT` columns, which bounds the size of a
 * path however many `spans` there are.
 */
function renderLanePaths(spans, range) {
  const coverage = Object.fromEntries(SEGMENT_KINDS.map((kind) => [kind, new Uint8Array(COLUMN_COUNT)]));
  for (const segment of spans.flatMap(getSegments)) {
    const position = projectOntoAxis(segment, range);
    if (!position) continue;
    const startColumn = Math.min(Math.round((position.left * COLUMN_COUNT) / 100), COLUMN_COUNT - 2);
    const endColumn = Math.max(Math.round(((position.left + position.width) * COLUMN_COUNT) / 100), startColumn + 2);
    coverage[segment.kind].fill(1, startColumn, endColumn);
  }
  return SEGMENT_KINDS.map((kind) => {
    const rectangles = [...coverage[kind].join("").matchAll(/1+/g)].map(
      (run) => `M${run.index} 0h${run[0].length}v1H${run.index}z`,
    );
    return html`
      <path class=${kind} d=${rectangles.join("")} />
    `;
  });
}

function findNearestSpan(spans, time) {
  const getDistance = (node) => Math.max(node.row.start - time, time - node.end, 0);
  return spans.reduce((nearest, node) => (getDistance(node) < getDistance(nearest) ? node : nearest), spans[0]);
}
