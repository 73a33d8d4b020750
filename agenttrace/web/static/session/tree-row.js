// One row of the step tree: label, token count, duration and timeline bar.

import { useMemo } from "preact/hooks";
import { getAgentName, getDisplayStatus, hasFailed, isAlert } from "viewer/session/model.js";
import { getSegments, projectOntoAxis } from "viewer/session/timeline.js";
import { StatusBadge, Tag } from "viewer/shared/components.js";
import { formatCompact, formatDuration, formatError, formatLabel } from "viewer/shared/format.js";
import { html, joinClasses } from "viewer/shared/html.js";
import { Icon } from "viewer/shared/icons.js";

const INDENT_PX = 16;
const MAX_INDENT_DEPTH = 12;
const HIDDEN_STATUSES = ["ok", "completed", "unknown"];
const DECISION_LABELS = {
  call_tools: "Calls",
  hand_off: "Hands off to",
  refuse: "Refuses:",
  cut_off: "Truncated:",
  wait: "Waits",
};

/** Render a memoized row, so that scrolling renders only the rows that enter the viewport. */
export function TreeRow(props) {
  const { node, range, top, isExpanded, isSelected } = props;
  return useMemo(() => renderRow(props), [node, ...range, top, isExpanded, isSelected]);
}

function renderRow({ node, session, range, top, isExpanded, isSelected, selectNode, setCollapsed }) {
  const { row } = node;
  const status = getDisplayStatus(row, session);
  const alert = node.events.find(isAlert);
  const isEvidence = node.isEvidence || (row.kind === "tool" && node.parent.isEvidence);
  const Label = { trace: TraceLabel, model: ModelLabel, tool: ToolLabel }[row.kind];
  const className = joinClasses(
    `row timeline-grid row-${row.kind}`,
    hasFailed(node) && "has-failed",
    isEvidence && "is-evidence",
  );
  return html`
    <div
      id="row-${row.id}"
      role="treeitem"
      aria-level=${node.depth + 1}
      aria-selected=${isSelected}
      aria-expanded=${node.children.length ? isExpanded : null}
      style=${{ top: `${top}px` }}
      onClick=${() => selectNode(node)}
      class=${className}
    >
      <div class="row-label">
        <span class="indent-guides" style=${{ width: `${Math.min(node.depth, MAX_INDENT_DEPTH) * INDENT_PX}px` }} />
        <span class="expand-toggle" onClick=${() => setCollapsed(node, isExpanded)}>
          ${
            node.children.length > 0 &&
            html`
              <${Icon} name="chevron" />
            `
          }
        </span>
        <span class="badge badge-${row.kind}">
          ${
            row.kind === "model"
              ? row.step
              : html`
                  <${Icon} name=${row.kind} />
                `
          }
        </span>
        <span class="truncate"><${Label} node=${node} /></span>
        ${
          row.branch_of &&
          html`
            <${Tag} title="Continues from step ${row.branch_of}">from ${row.branch_of}<//>
          `
        }
        ${
          row.replayed &&
          html`
            <${Tag}>Replayed<//>
          `
        }
        ${
          row.attempts?.length > 1 &&
          html`
            <${Tag} tone="warning">
              <${Icon} name="retry" />
              ${row.attempts.length} attempts
            <//>
          `
        }
        ${
          !HIDDEN_STATUSES.includes(status) &&
          html`
            <${StatusBadge} status=${status} />
          `
        }
        ${
          alert &&
          html`
            <span class="alert-icon" title=${formatLabel(alert.kind)}><${Icon} name="finding" /></span>
          `
        }
      </div>
      <span class="numeric">
        ${row.tokens != null && `${row.estimated || row.kind === "tool" ? "~" : ""}${formatCompact(row.tokens)}`}
      </span>
      <span class="numeric">${(row.end != null || row.attempts) && formatDuration(node.end - row.start)}</span>
      <div class="track">
        ${getSegments(node).map(
          (segment) => html`
            <${Bar} segment=${segment} range=${range} />
          `,
        )}
      </div>
    </div>
  `;
}

function Bar({ segment, range }) {
  const position = projectOntoAxis(segment, range);
  const title = `${formatLabel(segment.kind)}: ${formatDuration(segment.end - segment.start)}`;
  return (
    position &&
    html`
      <i
        class="bar ${segment.kind}"
        title=${title}
        style=${{ left: `${position.left}%`, width: `${position.width}%` }}
      />
    `
  );
}

const TraceLabel = ({ node }) => html`
  <strong>${getAgentName(node)}</strong>
  <bdi class="text-secondary">${node.row.summary}</bdi>
`;

function ModelLabel({ node: { row, isNewModel } }) {
  const summary =
    row.decision === "call_tools"
      ? formatToolCounts(row.summary)
      : row.status === "ok"
        ? row.summary
        : formatError(row.summary);
  return html`
    ${
      DECISION_LABELS[row.decision] &&
      html`
        <span class="text-secondary">${`${DECISION_LABELS[row.decision]} `}</span>
      `
    }
    <bdi>${summary || row.name}</bdi>
    ${
      summary &&
      isNewModel &&
      html`
        <bdi class="text-muted annotation">${row.name}</bdi>
      `
    }
  `;
}

const ToolLabel = ({ node: { row } }) => html`
  <bdi class="mono tool-name">${row.name}</bdi>
  <bdi class="text-secondary annotation">${row.summary}</bdi>
  ${
    row.result &&
    html`
      <span class="text-muted annotation">
        →${" "}
        <bdi>${row.result}</bdi>
      </span>
    `
  }
`;

/** Collapse repeated tool names: `read, read, grep` becomes `read ×2, grep`. */
function formatToolCounts(names) {
  const groups = Map.groupBy(names.split(", "), (name) => name);
  return [...groups].map(([name, { length }]) => (length > 1 ? `${name} ×${length}` : name)).join(", ");
}
