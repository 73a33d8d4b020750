// The Audit log page: the result of verifying the hash chain, and the entries.

import { AsyncContent, CopyButton, EmptyState, Notice, StatusBadge } from "viewer/shared/components.js";
import { useApiData } from "viewer/shared/data-hooks.js";
import { formatDateTime, formatLabel, formatNumber, formatShortDateTime, shortenId } from "viewer/shared/format.js";
import { html } from "viewer/shared/html.js";
import { appendQuery, buildHref, buildSessionHref } from "viewer/shared/router.js";
import { useRowNavigation } from "viewer/shared/shortcuts.js";

const POLL_INTERVAL_MS = 5000;

export function AuditPage({ query }) {
  const loadState = useApiData(appendQuery("audit", { before: query.before }), { pollIntervalMs: POLL_INTERVAL_MS });
  useRowNavigation();
  function renderEntries({ entries, next }) {
    if (!entries.length)
      return html`
        <${EmptyState} title="No entries"><p>Sensitive tool calls, exports, deletions and sign-ins appear here.</p><//>
      `;
    return html`
      <div class="table audit">
        <div class="table-head">
          ${["No.", "Time", "Actor", "Action", "Target", "Result", "Session"].map(
            (name) => html`
              <span>${name}</span>
            `,
          )}
        </div>
        ${entries.map(
          (entry) => html`
            <${AuditRow} key=${entry.number} entry=${entry} />
          `,
        )}
      </div>
      <div class="pagination">
        ${
          query.before &&
          html`
            <a class="button" href=${buildHref("audit")}>Newest</a>
          `
        }
        ${
          next &&
          html`
            <a class="button" href=${buildHref("audit", { before: next })}>Older</a>
          `
        }
      </div>
    `;
  }
  return html`
    <main class="page">
      <div class="toolbar"><h1>Audit log</h1></div>
      <${AsyncContent} state=${useApiData("audit/verify")}>
        ${(verification) => html`
          <${VerificationNotice} verification=${verification} />
        `}
      <//>
      <${AsyncContent} state=${loadState}>${renderEntries}<//>
    </main>
  `;
}

function VerificationNotice({ verification: { ok, entries, head, broken, problem } }) {
  if (!ok)
    return html`
      <${Notice} tone="danger">
        <strong>The hash chain is broken${broken && ` at entry ${broken}`}.</strong>
        ${" "}${problem}
      <//>
    `;
  return html`
    <${Notice} tone="success">
      <div class="flex-row space-between">
        <span>
          <strong>The hash chain is intact</strong>
          ${" "}up to entry ${formatNumber(entries)}.
        </span>
        ${
          head &&
          html`
            <${CopyButton} label="Copy head hash" getText=${() => head} />
          `
        }
      </div>
    <//>
  `;
}

function AuditRow({ entry }) {
  const linkProps = entry.session_id && {
    href: buildSessionHref(entry.session_id, { step: entry.step, span: entry.span_id }),
    "data-row": true,
  };
  return html`
    <${linkProps ? "a" : "div"} class="table-row" ...${linkProps}>
      <span class="text-muted">${entry.number}</span>
      <span class="text-secondary" title=${formatDateTime(entry.at)}>${formatShortDateTime(entry.at)}</span>
      <span class="truncate" title=${entry.actor}>${entry.actor}</span>
      <span class="truncate">
        ${
          entry.tool
            ? html`
                <span class="mono">${entry.tool}</span>
              `
            : formatLabel(entry.action)
        }
      </span>
      <span class="two-lines">
        <span class="truncate" title=${entry.target}>${entry.target}</span>
        ${
          entry.detail !== "" &&
          html`
            <span class="truncate text-muted" title=${entry.detail}>${entry.detail ?? "Excerpt erased"}</span>
          `
        }
      </span>
      <span><${StatusBadge} status=${entry.result} /></span>
      <span class="text-secondary">
        ${entry.session_id && `${shortenId(entry.session_id)}${entry.step ? `, step ${entry.step}` : ""}`}
      </span>
    <//>
  `;
}
