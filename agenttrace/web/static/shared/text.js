// Components for recorded text and JSON. Content is rendered only as text nodes: no Markdown, links or images.

import { useMemo, useState } from "preact/hooks";
import { formatNumber } from "viewer/shared/format.js";
import { html, joinClasses } from "viewer/shared/html.js";
import { formatJson, isRecord, tryParseJson } from "viewer/shared/json.js";

const PLACEHOLDER = /(\[redacted:[a-z0-9_]+:[0-9a-f]{16}\])/;
const JSON_TOKEN = /("(?:[^"\\\n]|\\.)*"?:?|\b(?:true|false|null)\b|-?\b\d[\d.eE+-]*)/;
const MAX_HIGHLIGHT_LENGTH = 60000;

const highlightPlaceholders = (text) =>
  text.split(PLACEHOLDER).map((token, index) =>
    index % 2
      ? html`
          <span class="masked-value" title="Masked on disk">${token}</span>
        `
      : token,
  );

function highlightJson(text) {
  if (text.length > MAX_HIGHLIGHT_LENGTH) return text;
  const getTokenKind = (token) => (token.endsWith('":') ? "key" : token.startsWith('"') ? "string" : "literal");
  return text.split(JSON_TOKEN).map((token, index) =>
    index % 2
      ? html`
          <span class="json-${getTokenKind(token)}">${token}</span>
        `
      : token,
  );
}

/** Return the prefix of `text` that fits in about `maxLines` lines, or all of `text` if it is only slightly longer. */
function truncateText(text, maxLines) {
  const prefix = text
    .slice(0, maxLines * 110)
    .split("\n", maxLines)
    .join("\n");
  return text.length - prefix.length < 80 ? text : prefix.toWellFormed();
}

export function TextBlock({ text, maxLines = 14, mono = false, highlight = highlightPlaceholders }) {
  const [isExpanded, setIsExpanded] = useState(false);
  const truncatedText = truncateText(text, maxLines);
  const visibleText = isExpanded ? text : truncatedText;
  const highlighted = useMemo(() => highlight(visibleText), [visibleText]);
  return html`
    <div class=${joinClasses("text", mono && "mono")}>${highlighted}${visibleText !== text && "…"}</div>
    ${
      truncatedText !== text &&
      html`
        <button class="link" onClick=${() => setIsExpanded(!isExpanded)}>
          ${isExpanded ? "Show less" : `Show all ${formatNumber(text.length)} characters`}
        </button>
      `
    }
  `;
}

export function JsonBlock({ value, maxLines }) {
  const text = useMemo(() => formatJson(value), [value]);
  return html`
    <${TextBlock} text=${text} maxLines=${maxLines} mono highlight=${highlightJson} />
  `;
}

/** Render a tool result or a response body, pretty-printed if it is JSON. */
export function TextOrJson({ text, maxLines }) {
  const value = useMemo(() => tryParseJson(text), [text]);
  if (!text)
    return html`
      <span class="text-muted">Empty</span>
    `;
  return value
    ? html`
        <${JsonBlock} value=${value} maxLines=${maxLines} />
      `
    : html`
        <${TextBlock} text=${text} maxLines=${maxLines} mono />
      `;
}

const ValueBlock = ({ value }) =>
  typeof value === "string"
    ? html`
        <${TextBlock} text=${value} mono />
      `
    : html`
        <${JsonBlock} value=${value} />
      `;

export const KeyValueList = ({ entries }) => html`
  <dl class="key-value-list">
    ${entries.map(
      ([name, value]) => html`
        <dt>${name}</dt>
        <dd><${ValueBlock} value=${value} /></dd>
      `,
    )}
  </dl>
`;

/** Render each argument separately, so that multi-line strings such as source code appear without JSON escapes. */
export function ToolArguments({ value }) {
  const entries = isRecord(value) ? Object.entries(value) : null;
  if (value == null || entries?.length === 0)
    return html`
      <span class="text-muted">None</span>
    `;
  return entries
    ? html`
        <${KeyValueList} entries=${entries} />
      `
    : html`
        <${ValueBlock} value=${value} />
      `;
}
