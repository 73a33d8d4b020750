// A step's Overview tab: the changes to the context, the model's decision, and the tool calls with their results.

import { useLayoutEffect, useRef } from "preact/hooks";
import { SessionLink } from "viewer/session/header.js";
import { Message, MessageContent } from "viewer/session/message.js";
import { getDisplayStatus, isAlert } from "viewer/session/model.js";
import { CommandSnippet } from "viewer/shared/command.js";
import { Collapsible, getStatusTone, IncrementalList, Notice, Section, StatusBadge } from "viewer/shared/components.js";
import { DiffList } from "viewer/shared/diff.js";
import { formatCompact, formatCount, formatDuration, formatError, formatLabel } from "viewer/shared/format.js";
import { html, joinClasses } from "viewer/shared/html.js";
import { Icon } from "viewer/shared/icons.js";
import { JsonBlock, TextBlock, TextOrJson, ToolArguments } from "viewer/shared/text.js";

const DECISION_LABELS = {
  answer: "Answered",
  call_tools: "Called tools",
  hand_off: "Handed off",
  refuse: "Refused",
  cut_off: "Truncated",
  wait: "Waiting",
};
const TIMING_DESCRIPTIONS = { inferred: "inferred from the gap between calls", measured: "measured at the tool" };
const MAX_OPEN_MESSAGES = 4;

export function OverviewTab({ model, step, spanId }) {
  const spanIds = [step.id, ...step.tools.map((tool) => tool.id)];
  // Exclude findings, which are already listed above the panes.
  const events = model.events.filter((event) => spanIds.includes(event.span_id) && event.type !== "finding");
  const renderToolCall = (tool) => html`
    <${ToolCall}
      key=${tool.id}
      tool=${tool}
      status=${getDisplayStatus(tool, model.session)}
      isSelected=${tool.id === spanId}
      definition=${step.definitions.find(({ name }) => name === tool.name)}
      isStored=${Boolean(step.new) || step.kind === "tool"}
    />
  `;
  return html`
    ${
      step.miss
        ? html`
            <${ReplayMiss} miss=${step.miss} />
          `
        : events.map(
            (event) => html`
              <${EventNotice} event=${event} />
            `,
          )
    }
    ${
      step.attempts.length > 1 &&
      html`
        <${Attempts} attempts=${step.attempts} />
      `
    }
    ${
      step.new &&
      html`
        <${ContextChanges} step=${step} />
      `
    }
    <${Section} title=${step.kind === "model" ? "Decision" : "Tool call"} note=${formatDecision(step)}>
      ${
        step.reply
          ? html`
              <${Reply} step=${step} />
            `
          : step.kind === "model" &&
            html`
              <${NotStoredNotice} step=${step} />
            `
      }
      <${IncrementalList} items=${step.tools} initialCount=${100}>${renderToolCall}<//>
    <//>
    ${
      step.new &&
      html`
        <${Section}
          title="Fork from here"
          note="Reruns the session from this step, with tool results from the recording."
        >
          <${CommandSnippet} name="fork" args="${step.session_id} --from ${step.step}" />
        <//>
      `
    }
  `;
}

const EventNotice = ({ event }) => html`
  <${Notice} tone=${isAlert(event) ? "danger" : "neutral"}>
    <strong>${formatLabel(event.kind)}.</strong>
    ${" "}
    <span class="text">${event.message}</span>
  <//>
`;

function ReplayMiss({ miss }) {
  const nearestLink = html`
    <${SessionLink} id=${miss.session_id} step=${miss.step}>step ${miss.step} of the recording<//>
  `;
  return html`
    <${Section} title="Replay miss">
      <${Notice} tone="danger">
        ${
          miss.differences.length
            ? html`
                No recorded request matches. Differences from the nearest, ${nearestLink}:
              `
            : html`
                This request equals ${nearestLink}, whose reply was already replayed or could not be restored.
              `
        }
      <//>
      <${DiffList} differences=${miss.differences} labels=${["Recorded", "Now"]} />
    <//>
  `;
}

const Attempts = ({ attempts }) => html`
  <${Section} title="Attempts">
    <div class="card">
      ${attempts.map(
        (call) => html`
          <div class="attempt">
            <span class="text-muted">${call.attempt}</span>
            <span class="status ${getStatusTone(call.outcome)}">${call.status ?? formatLabel(call.outcome)}</span>
            <span class="text">${call.error}</span>
            <span class="numeric">${formatDuration(call.latency_ms)}</span>
          </div>
        `,
      )}
    </div>
  <//>
`;

function ContextChanges({ step }) {
  const tokenDelta =
    step.changes.added_tokens + (step.changes.changed_tokens ?? 0) - (step.changes.removed_tokens ?? 0);
  const deltaText = `~${formatCompact(Math.abs(tokenDelta))} tokens ${tokenDelta < 0 ? "removed" : "added"}`;
  const note = `${step.new.length} of ${formatCount(step.context_size, "message")} · ${deltaText}`;
  // Assistant messages start collapsed, because they repeat the reply shown on the previous step.
  const isOpenByDefault = (message, index) =>
    message.change === "changed" ||
    (!["system", "assistant"].includes(message.role) && index >= step.new.length - MAX_OPEN_MESSAGES);
  if (!step.context_size) return null;
  return html`
    <${Section} title="New in the context" note=${note}>
      <${IncrementalList} items=${step.new} initialCount=${60}>
        ${(message, index) => html`
          <${Message} message=${message} defaultOpen=${isOpenByDefault(message, index)} />
        `}
      <//>
      ${
        step.removed.length > 0 &&
        html`
          <${Collapsible} summary="${formatCount(step.removed.length, "message")} dropped from the context">
            <${IncrementalList} items=${step.removed} initialCount=${60}>
              ${(message) => html`
                <${Message} message=${{ ...message, change: "removed" }} />
              `}
            <//>
          <//>
        `
      }
    <//>
  `;
}

function formatDecision({ decision, tools, attempts }) {
  const label = decision === "call_tools" ? `Called ${formatCount(tools.length, "tool")}` : DECISION_LABELS[decision];
  const finishReason = attempts.at(-1)?.finish_reason;
  return [label, finishReason && `finish: ${finishReason}`].filter(Boolean).join(" · ");
}

function Reply({ step: { reply, attempts } }) {
  const { outcome, error } = attempts.at(-1);
  const { parts, reasoning, media } = reply.message;
  return html`
    ${
      outcome === "pending" &&
      html`
        <p class="loading">Waiting for the model…</p>
      `
    }
    ${
      error &&
      html`
        <${Notice} tone="danger"><span class="text">${formatError(error)}</span><//>
      `
    }
    ${
      (parts || reasoning || media) &&
      html`
        <div class="card reply"><${MessageContent} message=${{ parts, reasoning, media }} maxLines=${30} /></div>
      `
    }
  `;
}

const NotStoredNotice = ({ step }) => html`
  <${Notice} tone="neutral">
    The content of this step is not stored.
    ${
      step.summary &&
      !step.tools.length &&
      html`
        <${TextBlock} text=${step.summary} />
      `
    }
  <//>
`;

function ToolCall({ tool, status, definition, isSelected, isStored }) {
  const cardRef = useRef();
  useLayoutEffect(() => {
    if (isSelected) cardRef.current.scrollIntoView({ block: "nearest" });
  }, [isSelected]);
  const durationText = tool.result != null && tool.ended_at && formatDuration((tool.ended_at - tool.started_at) * 1000);
  const placeholder = !isStored ? "Not stored" : status === "waiting" ? "Pending" : "No result was sent to the model";
  return html`
    <article
      ref=${cardRef}
      class=${joinClasses("card tool-call", isSelected && "selected", status === "error" && "has-failed")}
    >
      <header>
        <span class="badge badge-tool"><${Icon} name="tool" /></span>
        <strong class="mono truncate">${tool.name}</strong>
        <${StatusBadge} status=${status} />
        <span class="text-muted" title=${TIMING_DESCRIPTIONS[tool.timing]}>
          ${tool.timing === "provider" ? "Run by the provider" : durationText && `${durationText} ${tool.timing}`}
        </span>
      </header>
      <div class="tool-call-body">
        <div>
          <h4>Arguments</h4>
          ${
            tool.arguments == null && !tool.summary && !isStored
              ? html`
                  <span class="text-muted">${placeholder}</span>
                `
              : html`
                  <${ToolArguments} value=${tool.arguments ?? (tool.summary || null)} />
                `
          }
        </div>
        <div class="result">
          <h4>Result</h4>
          ${
            tool.result == null
              ? html`
                  <span class="text-muted">${placeholder}</span>
                `
              : html`
                  <${TextOrJson} text=${tool.result} />
                `
          }
        </div>
      </div>
      ${
        definition &&
        html`
          <${Collapsible} summary="Definition"><${JsonBlock} value=${definition} maxLines=${40} /><//>
        `
      }
    </article>
  `;
}
