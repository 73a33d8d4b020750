// Renders one context message, in the provider-neutral format.

import { Collapsible, Tag } from "viewer/shared/components.js";
import { Diff } from "viewer/shared/diff.js";
import { formatCompact, formatLabel } from "viewer/shared/format.js";
import { html } from "viewer/shared/html.js";
import { formatJson } from "viewer/shared/json.js";
import { JsonBlock, TextBlock, TextOrJson, ToolArguments } from "viewer/shared/text.js";

const CHANGE_TAGS = { added: ["success", "New"], changed: ["warning", "Changed"], removed: ["danger", "Dropped"] };

function toPlainText({ parts = [], tool_calls: calls = [], tool_results: results = [], tools = [] }) {
  const callTexts = calls.map((call) => `${call.name}(${JSON.stringify(call.arguments ?? {})})`);
  return [...parts, ...callTexts, ...results.map((result) => result.text), ...tools.map(formatJson)].join("\n");
}

function getPreviewText(message) {
  if (message.tools) return message.tools.map((tool) => tool.name).join(", ");
  return (toPlainText(message) || message.reasoning || message.media?.join(", ") || "").slice(0, 200);
}

/** Render a collapsible message. Set `showNewTag` in lists that mix added and unchanged messages. */
export function Message({ message, defaultOpen = false, showNewTag = false }) {
  const role = message.tools ? "tools" : message.role;
  const [tone, changeLabel] = (message.change !== "added" || showNewTag ? CHANGE_TAGS[message.change] : null) ?? [];
  const summary = html`
    <span class="role role-${role}">${{ tools: "Tools", tool: "Tool result" }[role] ?? formatLabel(role)}</span>
    ${
      changeLabel &&
      html`
        <${Tag} tone=${tone}>${changeLabel}<//>
      `
    }
    <span class="truncate preview">${getPreviewText(message)}</span>
    <span class="numeric" title="Tokens, estimated">~${formatCompact(message.tokens)}</span>
  `;
  return html`
    <${Collapsible} className="card message" summary=${summary} defaultOpen=${defaultOpen}>
      <${MessageBody} message=${message} />
    <//>
  `;
}

function MessageBody({ message }) {
  if (!message.before)
    return html`
      <${MessageContent} message=${message} />
    `;
  return html`
    <${Diff} before=${toPlainText(message.before)} after=${toPlainText(message)} labels=${["Before", "Now"]} />
    <${Collapsible} summary="Full message"><${MessageContent} message=${message} /><//>
  `;
}

export const MessageContent = ({ message, maxLines }) => html`
  ${
    message.reasoning &&
    html`
      <div class="reasoning">
        <h4>Reasoning</h4>
        <${TextBlock} text=${message.reasoning} maxLines=${6} />
      </div>
    `
  }
  ${message.parts?.map(
    (part) => html`
      <div><${TextBlock} text=${part} maxLines=${maxLines} /></div>
    `,
  )}
  ${
    message.media &&
    html`
      <div class="flex-row">
        ${message.media.map(
          (kind) => html`
            <${Tag} title="Attachments are not loaded">${formatLabel(kind)}<//>
          `,
        )}
      </div>
    `
  }
  ${message.tool_calls?.map(
    (call) => html`
      <div>
        <strong class="mono">${call.name}</strong>
        <${ToolArguments} value=${call.arguments} />
      </div>
    `,
  )}
  ${message.tool_results?.map(
    (result) => html`
      <div><${TextOrJson} text=${result.text ?? ""} /></div>
    `,
  )}
  ${message.tools?.map(
    (tool) => html`
      <${Collapsible}
        summary=${html`
          <span class="mono">${tool.name}</span>
          <span class="truncate text-muted">${tool.description}</span>
        `}
      >
        <${JsonBlock} value=${tool} maxLines=${40} />
      <//>
    `,
  )}
  ${
    message.reference &&
    html`
      <p class="text-muted">The provider's copy of ${message.reference}</p>
    `
  }
`;
