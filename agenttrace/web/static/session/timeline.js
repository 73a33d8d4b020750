// The time axis shared by lanes and tree rows. Times are in milliseconds since the session started.

import { useState } from "preact/hooks";
import { hasFailed } from "viewer/session/model.js";
import { roundUpToNiceNumber } from "viewer/shared/format.js";
import { useShortcuts } from "viewer/shared/shortcuts.js";

const MIN_ZOOM_SPAN_MS = 5;
const TICK_INTERVALS_MS = [15, 30, 60, 120, 300, 600, 900, 1800, 3600].map((seconds) => seconds * 1000);

/**
 * Return the segments of `node`'s bar. A model call is `waiting` until its first token and `receiving` after it, so a
 * call that is not streamed has only a `waiting` segment.
 */
export function getSegments(node) {
  const { row } = node;
  if (row.kind === "trace") return [{ start: row.start, end: node.end, kind: "trace" }];
  if (!row.attempts) return [{ start: row.start, end: node.end, kind: hasFailed(node) ? "failed" : "tool" }];
  return row.attempts.flatMap(({ start, end, first_token: firstToken, outcome = "ok" }) => {
    if (outcome !== "ok") return [{ start, end, kind: outcome === "pending" ? "pending" : "failed" }];
    if (firstToken == null) return [{ start, end, kind: "waiting" }];
    return [
      { start, end: firstToken, kind: "waiting" },
      { start: firstToken, end, kind: "receiving" },
    ];
  });
}

/** Return an interval's `left` and `width` as percentages of the range `[from, to]`, or null if it is outside it. */
export function projectOntoAxis({ start, end }, [from, to]) {
  if (end < from || start > to) return null;
  const [left, right] = [Math.max(start, from), Math.min(end, to)].map((time) => ((time - from) / (to - from)) * 100);
  return { left, width: right - left };
}

/** Return the axis ticks for `range`, labelled with the time since `origin`. */
export function computeTicks(range, origin) {
  const [from, to] = range.map((time) => time - origin);
  const minInterval = Math.max((to - from) / 4.5, 1);
  const interval =
    minInterval <= 10000
      ? roundUpToNiceNumber(minInterval)
      : (TICK_INTERVALS_MS.find((ms) => ms >= minInterval) ?? roundUpToNiceNumber(minInterval / 3.6e6) * 3.6e6);
  const ticks = [];
  for (let time = Math.ceil(from / interval) * interval; time < to - (to - from) / 4.5; time += interval)
    ticks.push({ time: origin + time, label: formatTickLabel(time, interval) });
  return ticks;
}

function formatTickLabel(time, interval) {
  if (!time) return "0";
  if (time < 1000) return `${time} ms`;
  if (time < 60000 || interval < 1000) return `${time / 1000} s`;
  const parts = [
    [Math.floor(time / 3.6e6), "h"],
    [Math.floor(time / 60000) % 60, "m"],
    [(time / 1000) % 60, "s"],
  ];
  return parts
    .filter(([value]) => value)
    .map((part) => part.join(""))
    .join(" ");
}

/**
 * Track the visible time range. Unless zoomed, it grows with the session. It excludes the time before the first call,
 * because a program's start-up often takes longer than its calls.
 */
export function useZoom({ start, end }, selected) {
  const [zoomRange, setZoomRange] = useState(null);
  const range = zoomRange ?? [start, end];
  function zoomTo(center, width) {
    const span = Math.max(width, MIN_ZOOM_SPAN_MS);
    const from = Math.min(Math.max(center - span / 2, start), end - span);
    setZoomRange(span < end - start ? [from, from + span] : null);
  }
  const center = selected ? (selected.row.start + selected.end) / 2 : (range[0] + range[1]) / 2;
  const createZoomHandler = (factor) => () => zoomTo(center, (range[1] - range[0]) * factor);
  const resetZoom = () => setZoomRange(null);
  const fitSelection = () => selected && zoomTo(center, (selected.end - selected.row.start) * 1.2);
  useShortcuts({
    "+": createZoomHandler(0.5),
    "=": createZoomHandler(0.5),
    "-": createZoomHandler(2),
    f: fitSelection,
    0: resetZoom,
  });
  return { range, isZoomed: zoomRange !== null, zoomTo, resetZoom };
}
