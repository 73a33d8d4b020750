// Small components shared by all pages.

import { useEffect, useState } from "preact/hooks";
import { formatCost, formatCount, formatLabel } from "viewer/shared/format.js";
import { html, joinClasses } from "viewer/shared/html.js";
import { Icon } from "viewer/shared/icons.js";

const STATUSES_BY_TONE = {
  success: ["completed", "ok"],
  active: ["running", "pending", "waiting"],
  warning: ["degraded", "incomplete", "aborted"],
  danger: ["failed", "error", "refused", "loop_detected", "budget_exceeded"],
};
const STATUS_LABELS = { ok: "OK", pending: "In flight" };

export const getStatusTone = (status) =>
  Object.keys(STATUSES_BY_TONE).find((tone) => STATUSES_BY_TONE[tone].includes(status)) ?? "neutral";

export const StatusBadge = ({ status }) => html`
  <span class="status ${getStatusTone(status)}">${STATUS_LABELS[status] ?? formatLabel(status)}</span>
`;

export const Tag = ({ tone = "neutral", title, children }) => html`
  <span class="tag ${tone}" title=${title}>${children}</span>
`;

/** Render `totals.cost_usd`, followed by `+?` if it excludes unpriced calls. */
export function Cost({ totals }) {
  if (totals.cost_usd == null)
    return html`
      <span class="text-muted">${totals.unpriced_calls ? "unpriced" : "–"}</span>
    `;
  const note = totals.unpriced_calls > 0 && `Excludes ${formatCount(totals.unpriced_calls, "unpriced call")}`;
  return html`
    ${formatCost(totals.cost_usd)}${
      note &&
      html`
        <abbr class="unpriced" title=${note}>+?</abbr>
      `
    }
  `;
}

export const Stat = ({ label, note, children }) => html`
  <div class="stat">
    <dt>${label}</dt>
    <dd>
      ${children}${
        note &&
        html`
          <small>${note}</small>
        `
      }
    </dd>
  </div>
`;

/** Render a tab list. `options` maps each value to its label. */
export const Tabs = ({ label, options, value, onChange, className = "tabs" }) => html`
  <div class=${className} role="tablist" aria-label=${label}>
    ${Object.entries(options).map(
      ([optionValue, optionLabel]) => html`
        <button role="tab" aria-selected=${optionValue === value} onClick=${() => onChange(optionValue)}>
          ${optionLabel}
        </button>
      `,
    )}
  </div>
`;

export const Section = ({ title, note, action, children }) => html`
  <section class="section" aria-label=${title}>
    <header>
      <h3>${title}</h3>
      <span class="text-muted">${note}</span>
      ${action}
    </header>
    ${children}
  </section>
`;

/** Render a collapsible block. `children` are mounted only while it is open. */
export function Collapsible({ summary, defaultOpen = false, className = "collapsible", children }) {
  const [isOpen, setIsOpen] = useState(defaultOpen);
  return html`
    <div class=${joinClasses(className, isOpen && "open")}>
      <button class="collapsible-header" aria-expanded=${isOpen} onClick=${() => setIsOpen(!isOpen)}>
        <${Icon} name="chevron" />
        ${summary}
      </button>
      ${
        isOpen &&
        html`
          <div class="collapsible-body">${children}</div>
        `
      }
    </div>
  `;
}

/** Render a copy button. `getText` is called on click, so that a large body is serialized only on demand. */
export function CopyButton({ getText, label = "Copy" }) {
  const [isCopied, setIsCopied] = useState(false);
  useEffect(() => {
    const timer = setTimeout(() => setIsCopied(false), 1500);
    return () => clearTimeout(timer);
  }, [isCopied]);
  // The Clipboard API requires a secure context, so it is undefined over plain HTTP from a remote host.
  if (!navigator.clipboard) return null;
  const handleClick = () => navigator.clipboard.writeText(getText()).then(() => setIsCopied(true));
  return html`
    <button class="button ghost" onClick=${handleClick}>
      <${Icon} name=${isCopied ? "check" : "copy"} />
      ${isCopied ? "Copied" : label}
    </button>
  `;
}

export const Notice = ({ tone = "warning", children }) => html`
  <div class="notice ${tone}" role=${tone === "danger" ? "alert" : "note"}>
    <${Icon} name=${{ success: "check", warning: "finding" }[tone] ?? "error"} />
    <div>${children}</div>
  </div>
`;

export const EmptyState = ({ title, children }) => html`
  <div class="empty-state">
    <h2>${title}</h2>
    ${children}
  </div>
`;

/** Render `children(data)` once `state` has data, below the error message if the last load failed. */
export const AsyncContent = ({ state: { data, error }, children }) => html`
  ${
    error &&
    html`
      <${Notice} tone="danger">${error.message}<//>
    `
  }
  ${
    data
      ? children(data)
      : !error &&
        html`
          <p class="loading" role="status">Loading…</p>
        `
  }
`;

/** Render the first `initialCount` of `items`, with a button that shows more. `children` renders one item. */
export function IncrementalList({ items, initialCount, children }) {
  const [visibleCount, setVisibleCount] = useState(initialCount);
  const showMore = () => setVisibleCount(visibleCount * 3);
  return html`
    ${items.slice(0, visibleCount).map(children)}
    ${
      items.length > visibleCount &&
      html`
        <button class="button show-more" onClick=${showMore}>
          Show more (${items.length - visibleCount} remaining)
        </button>
      `
    }
  `;
}
