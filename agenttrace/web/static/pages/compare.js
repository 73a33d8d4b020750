// The Compare page: two sessions side by side, scrolled to the first divergence.

import { useLayoutEffect, useRef } from "preact/hooks";
import { CommandSnippet } from "viewer/shared/command.js";
import {
  AsyncContent,
  Collapsible,
  Cost,
  EmptyState,
  IncrementalList,
  Notice,
  Stat,
  StatusBadge,
} from "viewer/shared/components.js";
import { useApiData } from "viewer/shared/data-hooks.js";
import { DiffList } from "viewer/shared/diff.js";
import { Select } from "viewer/shared/filters.js";
import {
  formatCompact,
  formatCount,
  formatDuration,
  formatShortDateTime,
  getSessionName,
  shortenId,
} from "viewer/shared/format.js";
import { html, joinClasses } from "viewer/shared/html.js";
import { appendQuery, buildSessionHref, updateQuery } from "viewer/shared/router.js";
import { useRowNavigation } from "viewer/shared/shortcuts.js";

const MIN_COLLAPSED_ROWS = 5;
const VERDICTS = {
  same: ["success", "The two sessions are the same.", "Each step had the same input and made the same decision."],
  same_output: ["success", "The decisions are the same,", "though the input differs."],
  output_changed: ["warning", "The model decided differently", "on the same input."],
  input_changed: ["warning", "The sessions diverge", "after a change in the input."],
  unknown: ["warning", "The sessions diverge,", "and the cause is unknown because their content is not stored."],
};

export function ComparePage({ query: { a, b } }) {
  const { data } = useApiData("sessions?limit=200");
  useRowNavigation();
  const describeSession = (session) => [
    getSessionName(session).slice(0, 60),
    session.source !== "live" && session.source,
    formatShortDateTime(session.started_at),
    shortenId(session.id),
  ];
  const options = { "": "Choose a session…" };
  for (const session of data?.sessions ?? [])
    options[session.id] = describeSession(session).filter(Boolean).join(" · ");
  const renderPicker = (side, value) => html`
    <label class="session-picker">
      <span class="badge side-${side}">${side.toUpperCase()}</span>
      <${Select}
        label="Session ${side.toUpperCase()}"
        options=${options}
        value=${value}
        onChange=${(id) => updateQuery({ [side]: id })}
      />
    </label>
  `;
  return html`
    <main class="page">
      <div class="toolbar"><h1>Compare</h1></div>
      <div class="side-by-side">${renderPicker("a", a)}${renderPicker("b", b)}</div>
      ${
        a && b
          ? html`
              <${Comparison} key="${a} ${b}" a=${a} b=${b} />
            `
          : html`
              <${EmptyState} title="Choose two sessions">
                <p>Their steps are aligned, and the comparison opens at the first divergence.</p>
              <//>
            `
      }
    </main>
  `;
}

function Comparison({ a, b }) {
  function renderDiff(diff) {
    const [tone, headline, cause] = VERDICTS[diff.verdict];
    const divergentRow = diff.steps[diff.first_divergence];
    const locationText =
      divergentRow &&
      `The first divergence is at step ${(divergentRow.a ?? divergentRow.b).step} of ${divergentRow.a ? "A" : "B"}.`;
    const renderPair = (row) => html`
      <${StepPair} row=${row} diff=${diff} />
    `;
    function renderGroup(rows) {
      if (rows.length < MIN_COLLAPSED_ROWS) return rows.map(renderPair);
      return html`
        <${Collapsible} className="equal-steps" summary=${formatCount(rows.length - 1, "equal step")}>
          <${IncrementalList} items=${rows.slice(0, -1)} initialCount=${200}>${renderPair}<//>
        <//>
        ${renderPair(rows.at(-1))}
      `;
    }
    return html`
      <div class="side-by-side">
        <${SessionTotals} totals=${diff.a} />
        <${SessionTotals} totals=${diff.b} />
      </div>
      <${Notice} tone=${tone}>
        <strong>${headline}</strong>
        ${" "}${cause} ${locationText}
      <//>
      <div class="card step-pairs">
        <${IncrementalList} items=${groupEqualRows(diff.steps)} initialCount=${200}>${renderGroup}<//>
      </div>
    `;
  }
  return html`
    <${AsyncContent} state=${useApiData(appendQuery("compare", { a, b }))}>${renderDiff}<//>
  `;
}

const isEqualRow = (row) => row.output === "same" && !row.input.length;

/** Split `rows` into groups. Consecutive equal rows share a group, and each differing row has its own. */
function groupEqualRows(rows) {
  const groups = [];
  for (const row of rows) {
    if (isEqualRow(row) && groups.length && isEqualRow(groups.at(-1)[0])) groups.at(-1).push(row);
    else groups.push([row]);
  }
  return groups;
}

const SessionTotals = ({ totals }) => html`
  <dl class="stats small padded card">
    <${Stat} label="Steps">${totals.steps}<//>
    <${Stat} label="Tool calls">${totals.tools.length}<//>
    <${Stat} label="Tokens in">${formatCompact(totals.input_tokens)}<//>
    <${Stat} label="Tokens out">${formatCompact(totals.output_tokens)}<//>
    <${Stat} label="Cost"><${Cost} totals=${{ ...totals, unpriced_calls: totals.unpriced_steps }} /><//>
    <${Stat} label="Model time">${formatDuration(totals.duration_s * 1000)}<//>
  </dl>
`;

function StepPair({ row, diff }) {
  const isFirstDivergence = row === diff.steps[diff.first_divergence];
  const defaultOpen = isFirstDivergence || row === diff.steps[diff.first_input_change];
  const elementRef = useRef();
  useLayoutEffect(() => {
    if (isFirstDivergence) elementRef.current.scrollIntoView({ block: "nearest" });
  }, []);
  const renderDifferences = (title, differences) =>
    differences.length > 0 &&
    html`
      <${Collapsible} summary=${title} defaultOpen=${defaultOpen}>
        <${DiffList} differences=${differences} labels=${["A", "B"]} />
      <//>
    `;
  return html`
    <div
      ref=${elementRef}
      class=${joinClasses("step-pair", row.output !== "same" && "differs", isFirstDivergence && "first-divergence")}
    >
      ${
        isFirstDivergence &&
        html`
          <div class="divergence-label">First divergence</div>
        `
      }
      <div class="side-by-side">
        <${ComparedStep} step=${row.a} depth=${row.depth} sessionId=${diff.a.session_id} />
        <${ComparedStep} step=${row.b} depth=${row.depth} sessionId=${diff.b.session_id} />
      </div>
      ${renderDifferences("Input differences", row.input)} ${renderDifferences("Decision differences", row.differences)}
      ${
        isFirstDivergence &&
        row.a &&
        html`
          <${CommandSnippet} name="fork" args="${diff.a.session_id} --from ${row.a.step}" />
        `
      }
    </div>
  `;
}

function ComparedStep({ step, depth, sessionId }) {
  if (!step)
    return html`
      <span class="compared-step text-muted">No such step</span>
    `;
  const renderToolCall = (tool) => html`
    <span class="truncate mono">
      <span class="tool-name">${tool.name}</span>
      ${" "}
      <span class="text-secondary">${tool.summary}</span>
    </span>
  `;
  return html`
    <a
      class="compared-step"
      data-row
      href=${buildSessionHref(sessionId, { step: step.step })}
      style=${{ marginLeft: `${Math.min(depth, 8) * 20}px` }}
    >
      <span class="badge badge-model">${step.step}</span>
      <span class="two-lines">
        ${
          step.tools.length
            ? step.tools.map(renderToolCall)
            : html`
                <span class="truncate">${step.summary}</span>
              `
        }
      </span>
      ${
        step.status !== "ok" &&
        html`
          <${StatusBadge} status=${step.status} />
        `
      }
      <span class="numeric text-muted">${step.model}</span>
    </a>
  `;
}
