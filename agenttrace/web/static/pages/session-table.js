// A table with one row per session.

import { Cost, StatusBadge, Tag } from "viewer/shared/components.js";
import {
  formatCompact,
  formatCount,
  formatDateTime,
  formatDuration,
  formatError,
  formatLabel,
  formatNumber,
  formatShortDateTime,
  getSessionName,
  shortenId,
} from "viewer/shared/format.js";
import { html, joinClasses } from "viewer/shared/html.js";
import { Icon } from "viewer/shared/icons.js";
import { buildSessionHref } from "viewer/shared/router.js";

export const SessionTable = ({ sessions }) => html`
  <div class="table sessions">
    <div class="table-head">
      <span>Session</span>
      <span>Status</span>
      <span>Findings</span>
      <span>Model</span>
      ${["Calls", "Tokens", "Cost", "Duration", "Started"].map(
        (name) => html`
          <span class="numeric">${name}</span>
        `,
      )}
    </div>
    ${sessions.map(
      (session) => html`
        <${SessionRow} key=${session.id} session=${session} />
      `,
    )}
  </div>
`;

function SessionRow({ session }) {
  const findingKinds = [...new Set(session.findings.map((finding) => finding.kind))];
  const [inFlightCall] = session.in_flight;
  const otherCallsSuffix =
    session.in_flight.length > 1 ? `, and ${formatCount(session.in_flight.length - 1, "other")}` : "";
  const subtitle = inFlightCall
    ? `Step ${inFlightCall.step} in flight for ${formatDuration(inFlightCall.elapsed_s * 1000)}${otherCallsSuffix}`
    : session.error
      ? formatError(session.error)
      : session.name && session.title;
  return html`
    <a class="table-row" data-row href=${buildSessionHref(session.id)}>
      <span class="two-lines">
        <span class="flex-row">
          <strong class="truncate">${getSessionName(session)}</strong>
          ${
            session.source !== "live" &&
            html`
              <${Tag}>${formatLabel(session.source)}<//>
            `
          }
        </span>
        <span class=${joinClasses("truncate", inFlightCall ? "in-flight" : "text-muted")}>
          ${subtitle || shortenId(session.id)}
        </span>
      </span>
      <span><${StatusBadge} status=${session.status} /></span>
      <span class="flex-row" title=${session.findings.map((finding) => finding.message).join("\n\n")}>
        ${
          findingKinds.length > 0 &&
          html`
            <${Tag} tone="warning">
              <${Icon} name="finding" />
              ${formatLabel(findingKinds[0])}
            <//>
          `
        }
        ${
          findingKinds.length > 1 &&
          html`
            <${Tag} tone="warning">+${findingKinds.length - 1}<//>
          `
        }
      </span>
      <span class="truncate text-secondary">${session.model}</span>
      <span class="numeric two-lines">
        ${formatNumber(session.calls)}${
          session.errors > 0 &&
          html`
            <small class="error-count">${session.errors} failed</small>
          `
        }
      </span>
      <span class="numeric">
        ${session.estimated_calls > 0 && "~"}${formatCompact(session.input_tokens + session.output_tokens)}
      </span>
      <span class="numeric"><${Cost} totals=${session} /></span>
      <span class="numeric">${formatDuration(session.duration_s * 1000)}</span>
      <span class="numeric text-muted" title=${formatDateTime(session.started_at)}>
        ${formatShortDateTime(session.started_at)}
      </span>
    </a>
  `;
}
