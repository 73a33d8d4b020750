// A step's Full context, Request and Response tabs, which show the data as it is stored.

import { useState } from "preact/hooks";
import { Message } from "viewer/session/message.js";
import { AsyncContent, Collapsible, CopyButton, Section, Tabs } from "viewer/shared/components.js";
import { useApiData } from "viewer/shared/data-hooks.js";
import { formatCount } from "viewer/shared/format.js";
import { html } from "viewer/shared/html.js";
import { formatJson } from "viewer/shared/json.js";
import { JsonBlock, KeyValueList, TextOrJson } from "viewer/shared/text.js";

const INITIAL_MESSAGE_COUNT = 100;
const MAX_BODY_LINES = 400;

export function ContextTab({ step }) {
  const [visibleCount, setVisibleCount] = useState(INITIAL_MESSAGE_COUNT);
  const newMessagesByPosition = new Map(step.new.map((message) => [message.position, message]));
  function renderMessages({ messages }) {
    const startIndex = Math.max(messages.length - visibleCount, 0);
    const renderMessage = (message, offset) => html`
      <${Message}
        key=${startIndex + offset}
        message=${newMessagesByPosition.get(startIndex + offset) ?? message}
        showNewTag
        defaultOpen=${messages.length - startIndex - offset <= 20}
      />
    `;
    return html`
      <${Section}
        title="Model input"
        note=${formatCount(messages.length, "message")}
        action=${html`
          <${CopyButton} label="Copy as JSON" getText=${() => formatJson(messages)} />
        `}
      >
        ${
          startIndex > 0 &&
          html`
            <button class="button show-more" onClick=${() => setVisibleCount(visibleCount * 3)}>
              Show earlier (${startIndex} remaining)
            </button>
          `
        }
        ${messages.slice(startIndex).map(renderMessage)}
      <//>
    `;
  }
  return html`
    <${AsyncContent} state=${useApiData(`calls/${step.call_id}/context`)}>${renderMessages}<//>
  `;
}

function describeResponder({ outcome, replayed_from: replayedFrom, upstream }) {
  if (replayedFrom) return "the recording";
  if (outcome === "refused") return "AgentTrace";
  return upstream === "default" ? "the provider" : upstream;
}

/** Render the request or the response of one of the step's attempts. `side` is "request" or "response". */
export function ExchangeTab({ step: { attempts }, side }) {
  const [attemptIndex, setAttemptIndex] = useState(null);
  const call = attempts[attemptIndex] ?? attempts.at(-1);
  const loadState = useApiData(`calls/${call.id}`, { revision: call.outcome });
  const options = Object.fromEntries(attempts.map((attempt, index) => [index, `Attempt ${attempt.attempt}`]));
  function renderExchange({ [side]: { method, path, query, headers, body } }) {
    const title =
      side === "request"
        ? `${method} ${path}${query && `?${query}`}`
        : `${call.status ?? "No response"} from ${describeResponder(call)}`;
    const isText = typeof body === "string";
    return html`
      <${Section}
        title=${title}
        note="As stored: secrets are masked."
        action=${html`
          <${CopyButton} label="Copy body" getText=${() => (isText ? body : formatJson(body))} />
        `}
      >
        <${Collapsible} className="card" summary=${formatCount(headers.length, "header")}>
          <${KeyValueList} entries=${headers} />
        <//>
        <div class="card code">
          ${
            isText
              ? html`
                  <${TextOrJson} text=${body} maxLines=${MAX_BODY_LINES} />
                `
              : html`
                  <${JsonBlock} value=${body} maxLines=${MAX_BODY_LINES} />
                `
          }
        </div>
        <p class="text-muted">
          Call${" "}
          <span class="mono">${call.id}</span>
        </p>
      <//>
    `;
  }
  return html`
    ${
      attempts.length > 1 &&
      html`
        <${Tabs}
          className="segmented-control"
          label="Attempt"
          options=${options}
          value=${String(attempts.indexOf(call))}
          onChange=${setAttemptIndex}
        />
      `
    }
    <${AsyncContent} state=${loadState}>${renderExchange}<//>
  `;
}
