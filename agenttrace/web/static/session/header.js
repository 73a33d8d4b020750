// The session header (metadata and totals) and the list of findings.

import { findEvidenceNode, getNodeQuery } from "viewer/session/model.js";
import { Cost, IncrementalList, Stat, StatusBadge, Tag } from "viewer/shared/components.js";
import { exportedSessionId } from "viewer/shared/export-data.js";
import {
  formatCompact,
  formatCount,
  formatDateTime,
  formatDuration,
  formatLabel,
  formatNumber,
  getSessionName,
  shortenId,
} from "viewer/shared/format.js";
import { html } from "viewer/shared/html.js";
import { Icon } from "viewer/shared/icons.js";
import { buildHref, buildSessionHref, updateQuery } from "viewer/shared/router.js";
import { useShortcuts } from "viewer/shared/shortcuts.js";

const MAX_EVIDENCE_STEPS = 6;

export function SessionHeader({ session }) {
  const { id, origin_id: originId } = session;
  const compareHref = buildHref("compare", originId ? { a: originId, b: id } : { a: id });
  useShortcuts(exportedSessionId ? {} : { c: () => (location.hash = compareHref) });
  return html`
    <header class="session-head">
      <div class="session-info">
        <div class="flex-row">
          <h1 title=${getSessionName(session)}>${getSessionName(session)}</h1>
          <${StatusBadge} status=${session.status} />
          ${
            session.exit_code
              ? html`
                  <${Tag} tone="danger">Exit status ${session.exit_code}<//>
                `
              : null
          }
          ${
            session.kept !== "whole" &&
            html`
              <${Tag} title="The content of this session is not stored">${formatLabel(session.kept)} only<//>
            `
          }
        </div>
        <p class="session-meta">
          <span>${formatDateTime(session.started_at)}</span>
          <span class="mono" title=${id}>${shortenId(id)}</span>
          ${
            originId &&
            html`
              <span>
                ${formatLabel(session.source)} of${" "}
                <${SessionLink} id=${originId} />
              </span>
            `
          }
          ${
            session.user &&
            html`
              <span>For ${session.user}</span>
            `
          }
          ${
            session.command &&
            html`
              <span class="mono" title=${session.command}>$ ${session.command}</span>
            `
          }
        </p>
      </div>
      <${SessionTotals} totals=${session} />
      ${
        !exportedSessionId &&
        html`
          <a class="button" href=${compareHref}>
            <${Icon} name="compare" />
            Compare
          </a>
        `
      }
    </header>
  `;
}

/** Render a link to session `id`, or plain text in an export, which contains only one session. */
export function SessionLink({ id, step, children = shortenId(id) }) {
  return exportedSessionId
    ? children
    : html`
        <a href=${buildSessionHref(id, { step })}>${children}</a>
      `;
}

function SessionTotals({ totals }) {
  const estimatePrefix = totals.estimated_calls ? "~" : "";
  const formatNote = (value, label) => (value > 0 ? `${formatCompact(value)} ${label}` : null);
  const callsNote = [formatNote(totals.errors, "failed"), formatNote(totals.retries, "retried")]
    .filter(Boolean)
    .join(", ");
  return html`
    <dl class="stats">
      <${Stat} label="Calls" note=${callsNote}>${formatNumber(totals.calls)}<//>
      <${Stat} label="Duration">${formatDuration(totals.duration_s * 1000)}<//>
      <${Stat} label="Tokens in" note=${formatNote(totals.cache_read_tokens, "cached")}>
        ${estimatePrefix}${formatCompact(totals.input_tokens)}
      <//>
      <${Stat} label="Tokens out" note=${formatNote(totals.reasoning_tokens, "reasoning")}>
        ${estimatePrefix}${formatCompact(totals.output_tokens)}
      <//>
      <${Stat} label="Cost" note=${totals.cost_usd != null && formatNote(totals.unpriced_calls, "unpriced")}>
        <${Cost} totals=${totals} />
      <//>
    </dl>
  `;
}

export function Findings({ model, selected }) {
  if (!model.alerts.length) return null;
  const goToNode = (node) => node && updateQuery({ ...getNodeQuery(node), tab: null });
  const renderFinding = (event) => html`
    <div class="finding ${event.type === "finding" ? "warning" : "danger"}">
      <button class="finding-summary" title=${event.message} onClick=${() => goToNode(findEvidenceNode(model, event))}>
        <${Icon} name="finding" />
        <strong>${formatLabel(event.kind)}</strong>
        <span>${event.message}</span>
      </button>
      <${EvidenceSteps}
        steps=${event.steps ?? []}
        currentStep=${selected?.row.step}
        onSelect=${(step) => goToNode(findEvidenceNode(model, event, step))}
      />
    </div>
  `;
  return html`
    <section class="findings" aria-label="Findings">
      <${IncrementalList} items=${model.alerts} initialCount=${50}>${renderFinding}<//>
    </section>
  `;
}

function EvidenceSteps({ steps, currentStep, onSelect }) {
  if (!steps.length) return null;
  const renderStepButton = (step) => html`
    <button aria-label="Step ${step}" aria-current=${step === currentStep} onClick=${() => onSelect(step)}>
      ${step}
    </button>
  `;
  const isTruncated = steps.length > MAX_EVIDENCE_STEPS;
  const buttons = isTruncated
    ? [...steps.slice(0, MAX_EVIDENCE_STEPS - 2).map(renderStepButton), "…", renderStepButton(steps.at(-1))]
    : steps.map(renderStepButton);
  return html`
    <span class="evidence" title=${formatCount(steps.length, "step")}>
      ${steps.length > 1 ? "Steps" : "Step"}${buttons}
    </span>
  `;
}
