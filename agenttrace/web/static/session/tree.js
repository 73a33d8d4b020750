// The virtualized step tree. Each row has a bar on the same time axis as the lanes above it.

import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { Lanes } from "viewer/session/lanes.js";
import { useZoom } from "viewer/session/timeline.js";
import { TreeRow } from "viewer/session/tree-row.js";
import { html } from "viewer/shared/html.js";
import { useShortcuts } from "viewer/shared/shortcuts.js";

const ROW_HEIGHT_PX = 30;
const OVERSCAN_ROWS = 8;

export function Tree({ model, selected, selectNode, tabs }) {
  const { rows, collapsedIds, setCollapsed } = useCollapsedRows(model, selected);
  const zoom = useZoom(model, selected);
  const selectedIndex = rows.indexOf(selected);
  const { scrollerRef, headerRef, startIndex, endIndex, updateStartIndex } = useVirtualScroll(
    selectedIndex,
    selected?.row.id,
  );
  const createMoveHandler = (offset) => () => selectNode(rows[Math.max(selectedIndex + offset, 0)]);
  const isExpanded = (node) => node.children.length > 0 && !collapsedIds.has(node.row.id);
  useShortcuts({
    j: createMoveHandler(1),
    ArrowDown: createMoveHandler(1),
    k: createMoveHandler(-1),
    ArrowUp: createMoveHandler(-1),
    Home: () => selectNode(rows[0]),
    End: () => selectNode(rows.at(-1)),
    ArrowLeft: () => selected && (isExpanded(selected) ? setCollapsed(selected, true) : selectNode(selected.parent)),
    ArrowRight: () => selected && setCollapsed(selected, false),
  });
  const lanes = useMemo(
    () => html`
      <${Lanes} ...${{ model, selected, selectNode, zoom }} />
    `,
    [model, selected, ...zoom.range],
  );
  const renderRow = (node, offset) => html`
    <${TreeRow}
      key=${node.row.id}
      top=${(startIndex + offset) * ROW_HEIGHT_PX}
      isExpanded=${isExpanded(node)}
      isSelected=${node === selected}
      ...${{ node, selectNode, setCollapsed }}
      session=${model.session}
      range=${zoom.range}
    />
  `;
  return html`
    <div class="pane-head">
      ${tabs}
      ${
        zoom.isZoomed &&
        html`
          <button class="button ghost" onClick=${zoom.resetZoom}>Reset zoom</button>
        `
      }
      <div class="legend">
        <span>
          <i class="swatch waiting" />
          Waiting
        </span>
        <span>
          <i class="swatch receiving" />
          Receiving
        </span>
        <span title="Unless measured, a tool's time is inferred from the gap between two calls">
          <i class="swatch tool" />
          Tool
        </span>
        <span>
          <i class="swatch failed" />
          Failed
        </span>
      </div>
    </div>
    <div class="tree-scroller" ref=${scrollerRef} onScroll=${updateStartIndex}>
      <div class="lanes" ref=${headerRef}>${lanes}</div>
      <div
        class="tree"
        role="tree"
        aria-label="Steps"
        tabindex="0"
        aria-activedescendant=${selected && `row-${selected.row.id}`}
        style=${{ height: `${rows.length * ROW_HEIGHT_PX}px` }}
      >
        ${rows.slice(startIndex, endIndex).map(renderRow)}
      </div>
    </div>
  `;
}

function useCollapsedRows(model, selected) {
  const [collapsedIds, setCollapsedIds] = useState(new Set());
  const rows = useMemo(() => {
    let maxVisibleDepth = Infinity;
    return model.nodes.filter((node) => {
      if (node.depth > maxVisibleDepth) return false;
      maxVisibleDepth = collapsedIds.has(node.row.id) ? node.depth : Infinity;
      return true;
    });
  }, [model, collapsedIds]);
  // Expand the ancestors of the selected node, so that its row is visible.
  useLayoutEffect(() => {
    const remainingIds = new Set(collapsedIds);
    for (let node = selected?.parent; node; node = node.parent) remainingIds.delete(node.row.id);
    if (remainingIds.size < collapsedIds.size) setCollapsedIds(remainingIds);
  }, [selected?.row.id]);
  const setCollapsed = ({ row }, isCollapsed) =>
    setCollapsedIds((ids) => new Set(isCollapsed ? [...ids, row.id] : [...ids].filter((id) => id !== row.id)));
  return { rows, collapsedIds, setCollapsed };
}

/** Track the range of rows to render. Scroll when the selection changes, but never because rows were added. */
function useVirtualScroll(selectedIndex, selectedId) {
  const scrollerRef = useRef();
  const headerRef = useRef();
  const [startIndex, setStartIndex] = useState(0);
  const [viewportHeight, setViewportHeight] = useState(innerHeight);
  const updateStartIndex = () =>
    setStartIndex(Math.max(Math.floor(scrollerRef.current.scrollTop / ROW_HEIGHT_PX) - OVERSCAN_ROWS, 0));
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setViewportHeight(entry.contentRect.height));
    observer.observe(scrollerRef.current);
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => {
    if (selectedIndex < 0) return;
    const scroller = scrollerRef.current;
    const visibleHeight = scroller.clientHeight - headerRef.current.offsetHeight - ROW_HEIGHT_PX;
    const rowTop = selectedIndex * ROW_HEIGHT_PX;
    const nearestScrollTop = Math.min(Math.max(scroller.scrollTop, rowTop - visibleHeight), rowTop);
    scroller.scrollTop =
      Math.abs(nearestScrollTop - scroller.scrollTop) > 2 * ROW_HEIGHT_PX
        ? rowTop - visibleHeight / 3
        : nearestScrollTop;
    updateStartIndex();
  }, [selectedId, selectedIndex < 0]);
  return {
    scrollerRef,
    headerRef,
    startIndex,
    endIndex: startIndex + Math.ceil(viewportHeight / ROW_HEIGHT_PX) + 2 * OVERSCAN_ROWS,
    updateStartIndex,
  };
}
