// Diff view: two strings, with the range that differs highlighted.

import { html } from "viewer/shared/html.js";

const MAX_CONTEXT_LENGTH = 160;
const TOKEN_PATTERN = /[A-Za-z0-9_]+|./gsu;

/** Return the tokens of `before` and of `after`, each split into `[common prefix, changed, common suffix]`. */
function splitAtDifference(before, after) {
  const [beforeTokens, afterTokens] = [before, after].map((text) => text.match(TOKEN_PATTERN) ?? []);
  const minLength = Math.min(beforeTokens.length, afterTokens.length);
  let prefixLength = 0;
  let suffixLength = 0;
  while (prefixLength < minLength && beforeTokens[prefixLength] === afterTokens[prefixLength]) prefixLength++;
  while (
    suffixLength < minLength - prefixLength &&
    beforeTokens.at(-1 - suffixLength) === afterTokens.at(-1 - suffixLength)
  )
    suffixLength++;
  return [beforeTokens, afterTokens].map((tokens) => [
    tokens.slice(0, prefixLength),
    tokens.slice(prefixLength, tokens.length - suffixLength),
    tokens.slice(tokens.length - suffixLength),
  ]);
}

function DiffSide({ label, parts, tagName }) {
  const [prefix, changedText, suffix] = parts.map((tokens) => tokens.join(""));
  const leadingContext = prefix.length > MAX_CONTEXT_LENGTH ? `…${prefix.slice(-MAX_CONTEXT_LENGTH)}` : prefix;
  const trailingContext = suffix.length > MAX_CONTEXT_LENGTH ? `${suffix.slice(0, MAX_CONTEXT_LENGTH)}…` : suffix;
  return html`
    <div class="diff-side diff-side-${tagName}">
      <span class="diff-side-label">${label}</span>
      <div class="text mono">
        ${leadingContext}
        <${tagName}>${changedText}<//>
        ${trailingContext}
      </div>
    </div>
  `;
}

export function Diff({ path, before, after, labels }) {
  const [beforeParts, afterParts] = splitAtDifference(before, after);
  return html`
    <div class="diff">
      ${
        path &&
        html`
          <div class="diff-path">${path}</div>
        `
      }
      <${DiffSide} label=${labels[0]} parts=${beforeParts} tagName="del" />
      <${DiffSide} label=${labels[1]} parts=${afterParts} tagName="ins" />
    </div>
  `;
}

export const DiffList = ({ differences, labels }) =>
  differences.map(
    (difference) => html`
      <${Diff} ...${difference} labels=${labels} />
    `,
  );
