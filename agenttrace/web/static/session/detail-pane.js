// The detail pane: the selected step with its four tabs, or the selected trace.

import { getAgentName } from "viewer/session/model.js";
import { OverviewTab } from "viewer/session/overview-tab.js";
import { ContextTab, ExchangeTab } from "viewer/session/raw-tabs.js";
import { sumValues } from "viewer/shared/chart.js";
import { CommandSnippet } from "viewer/shared/command.js";
import {
  AsyncContent,
  Cost,
  EmptyState,
  Notice,
  Section,
  Stat,
  StatusBadge,
  Tabs,
  Tag,
} from "viewer/shared/components.js";
import { useApiData } from "viewer/shared/data-hooks.js";
import { formatCompact, formatDuration, formatNumber } from "viewer/shared/format.js";
import { html, joinClasses } from "viewer/shared/html.js";
import { Icon } from "viewer/shared/icons.js";
import { updateQuery } from "viewer/shared/router.js";
import { useShortcuts } from "viewer/shared/shortcuts.js";
import { TextBlock } from "viewer/shared/text.js";

const TABS = { overview: "Overview", context: "Full context", request: "Request", response: "Response" };

export function DetailPane({ model, node, query }) {
  if (!node)
    return html`
      <${EmptyState} title="No such step"><p>Select a step on the left.</p><//>
    `;
  return node.row.kind === "trace"
    ? html`
        <${TraceDetail} node=${node} />
      `
    : html`
        <${StepDetail} ...${{ model, node, query }} />
      `;
}

function StepDetail({ model, node, query }) {
  const stepNode = model.byStep.get(node.row.step);
  // Reload the step only when its own rows or the session's retention tier change.
  const rowStates = [stepNode, ...stepNode.children].map(({ row }) => [row.status, row.end, row.attempts?.length]);
  const loadState = useApiData(`sessions/${model.session.id}/steps/${node.row.step}`, {
    revision: [rowStates, model.session.kept],
  });
  const tab = Object.hasOwn(TABS, query.tab) ? query.tab : "overview";
  const showTab = (nextTab) => updateQuery({ tab: nextTab === "overview" ? null : nextTab });
  useShortcuts(Object.fromEntries(Object.keys(TABS).map((name, index) => [index + 1, () => showTab(name)])));
  function renderTab(step) {
    if (tab === "overview")
      return html`
        <${StepStats} step=${step} />
        <${OverviewTab} model=${model} step=${step} spanId=${node.row.id} />
      `;
    if (!step.new)
      return html`
        <p class="text-muted">No request is stored for this step.</p>
      `;
    return tab === "context"
      ? html`
          <${ContextTab} step=${step} />
        `
      : html`
          <${ExchangeTab} step=${step} side=${tab} />
        `;
  }
  return html`
    <div class="pane-head">
      <h2>Step ${node.row.step}</h2>
      <${Tabs} label="Step" options=${TABS} value=${tab} onChange=${showTab} />
    </div>
    <div
      class=${joinClasses("pane-body", loadState.isStale && "stale")}
      key=${`${loadState.data?.id} ${tab}`}
      tabindex="0"
      data-scrollable
    >
      <${AsyncContent} state=${loadState}>${renderTab}<//>
    </div>
  `;
}

function StepStats({ step: { attempts, name, agent } }) {
  const lastAttempt = attempts.at(-1);
  if (!lastAttempt) return null;
  const sumField = (field) => sumValues(attempts.map((call) => call[field] ?? 0));
  const hasUsage = attempts.some((call) => call.input_tokens != null);
  const estimatePrefix = attempts.some((call) => call.usage_source === "estimated") ? "~" : "";
  const formatTokens = (field) => (hasUsage ? estimatePrefix + formatNumber(sumField(field)) : "–");
  const formatTokenNote = (field, label) => sumField(field) > 0 && `${formatCompact(sumField(field))} ${label}`;
  const hasCost = attempts.some((call) => call.cost_usd != null);
  const unpricedCount = attempts.filter((call) => call.cost_usd == null && call.outcome !== "pending").length;
  const cost = {
    cost_usd: hasCost && !(unpricedCount && !sumField("cost_usd")) ? sumField("cost_usd") : null,
    unpriced_calls: unpricedCount,
  };
  return html`
    <div class="step-head">
      <div class="flex-row">
        <span class="badge badge-model"><${Icon} name="model" /></span>
        <strong class="truncate">${name}</strong>
        <${StatusBadge} status=${lastAttempt.outcome} />
        <${Tag}>${lastAttempt.replayed_from ? "Replayed" : lastAttempt.outcome === "refused" ? "Not sent" : "Live"}<//>
        ${
          agent &&
          html`
            <span class="text-muted truncate">${agent}</span>
          `
        }
      </div>
      <dl class="stats small">
        ${
          lastAttempt.outcome !== "pending" &&
          html`
            <${Stat} label="Time">${formatDuration(lastAttempt.latency_ms)}<//>
          `
        }
        ${
          lastAttempt.first_token_ms != null &&
          html`
            <${Stat} label="First token">${formatDuration(lastAttempt.first_token_ms)}<//>
          `
        }
        <${Stat} label="In" note=${formatTokenNote("cache_read_tokens", "cached")}>${formatTokens("input_tokens")}<//>
        <${Stat} label="Out" note=${formatTokenNote("reasoning_tokens", "reasoning")}>
          ${formatTokens("output_tokens")}
        <//>
        <${Stat} label="Cost"><${Cost} totals=${cost} /><//>
      </dl>
    </div>
  `;
}

function TraceDetail({ node }) {
  const { row } = node;
  return html`
    <div class="pane-head">
      <h2 class="truncate">${getAgentName(node)}</h2>
      <${StatusBadge} status=${row.status} />
    </div>
    <div class="pane-body">
      <dl class="stats">
        <${Stat} label="Calls" note=${row.trace.errors && `${row.trace.errors} failed`}>
          ${formatNumber(row.trace.calls ?? 0)}
        <//>
        <${Stat} label="Duration">${formatDuration(row.end - row.start)}<//>
        <${Stat} label="Tokens">${row.estimated && "~"}${formatCompact(row.tokens)}<//>
        <${Stat} label="Cost"><${Cost} totals=${row.trace} /><//>
      </dl>
      ${
        row.trace.error &&
        html`
          <${Notice} tone="danger">${row.trace.error}<//>
        `
      }
      ${
        row.summary &&
        html`
          <${Section} title="Task" note=${row.trace.user && `For ${row.trace.user}`}>
            <${TextBlock} text=${row.summary} />
          <//>
        `
      }
      <${Section} title="Show this trace in a terminal"><${CommandSnippet} name="show" args=${row.id} /><//>
    </div>
  `;
}
