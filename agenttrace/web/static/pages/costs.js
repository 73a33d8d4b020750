// The Costs page: spend over time, and cost and latency by model, agent, user, key, tool or session.

import { Chart, Meter, sumValues } from "viewer/shared/chart.js";
import { AsyncContent, Cost, EmptyState, Section, Stat, Tabs, Tag } from "viewer/shared/components.js";
import { useApiData } from "viewer/shared/data-hooks.js";
import { FieldFilters, PERIODS, pickFilters, Select } from "viewer/shared/filters.js";
import {
  formatCompact,
  formatCost,
  formatCount,
  formatDay,
  formatDuration,
  formatLabel,
  formatNumber,
  formatPercent,
  shortenId,
} from "viewer/shared/format.js";
import { html } from "viewer/shared/html.js";
import { appendQuery, buildHref, buildSessionHref, updateQuery } from "viewer/shared/router.js";
import { useRowNavigation } from "viewer/shared/shortcuts.js";

const GROUP_BY_OPTIONS = Object.fromEntries(
  ["model", "agent", "user", "key", "tool", "session"].map((groupBy) => [groupBy, formatLabel(groupBy)]),
);
const PERIOD_HOURS = { "1h": 1, "24h": 24, "7d": 7 * 24, "30d": 30 * 24 };
const MAX_GROUPS = 100;
const MAX_CHART_COLUMNS = 366;

const formatLatency = (ms) => (ms == null ? "–" : formatDuration(ms));
const formatShortCost = (amount) => formatCost(amount).replace(/(\.\d\d\d*?)0+$/, "$1");
const formatRate = (fraction) => (fraction == null ? "–" : formatPercent(fraction));
const LATENCY_COLUMNS = {
  "Time p50": (group) => formatLatency(group.latency_p50_ms),
  "Time p95": (group) => formatLatency(group.latency_p95_ms),
};
const COUNT_COLUMNS = { Calls: (group) => formatNumber(group.calls), Failed: (group) => formatNumber(group.errors) };
const CALL_COLUMNS = {
  Cost: (group) => html`
    <${Cost} totals=${group} />
  `,
  ...COUNT_COLUMNS,
  "Tokens in": (group) => (group.estimated_calls ? "~" : "") + formatCompact(group.input_tokens),
  "Tokens out": (group) => (group.estimated_calls ? "~" : "") + formatCompact(group.output_tokens),
  Cached: (group) => formatRate(group.cache_hit_rate),
  ...LATENCY_COLUMNS,
};
const TOOL_COLUMNS = {
  "Input share": (group) => formatRate(group.share),
  ...COUNT_COLUMNS,
  Returned: (group) => `~${formatCompact(group.result_tokens)}`,
  Billed: (group) => `~${formatCompact(group.input_tokens)}`,
  Succeeded: (group) => formatRate(group.tool_success_rate),
  ...LATENCY_COLUMNS,
};

export function CostsPage({ query }) {
  const since = query.since ?? "30d";
  const filters = { ...pickFilters(query), since: since === "all" ? null : since };
  const period = PERIOD_HOURS[since] <= 24 ? "hour" : "day";
  const groupBy = Object.hasOwn(GROUP_BY_OPTIONS, query.by) ? query.by : "model";
  const loadState = useApiData(appendQuery("stats", { ...filters, by: period }));
  useRowNavigation();
  function renderReport({ groups }) {
    if (!groups.length)
      return html`
        <${EmptyState} title="No calls in this period"><p>Replayed calls have no cost and are excluded.</p><//>
      `;
    return html`
      <${CostTotals} periods=${groups} />
      <div class="card padded">
        <${Section} title="Spend by ${period}">
          <${Chart}
            label="Spend by ${period}"
            series=${[{ name: "Spend", color: 0 }]}
            formatValue=${formatShortCost}
            columns=${buildChartColumns(groups, period, PERIOD_HOURS[since])}
          />
        <//>
      </div>
      <${Tabs}
        className="segmented-control"
        label="Group by"
        options=${GROUP_BY_OPTIONS}
        value=${groupBy}
        onChange=${(value) => updateQuery({ by: value })}
      />
      <${GroupTable} key=${groupBy} groupBy=${groupBy} filters=${filters} />
    `;
  }
  return html`
    <main class="page">
      <div class="toolbar">
        <h1>Costs</h1>
        <${Select}
          label="Period"
          options=${{ ...PERIODS, all: "All time" }}
          value=${since}
          onChange=${(value) => updateQuery({ since: value })}
        />
        <${FieldFilters} query=${query} />
      </div>
      <${AsyncContent} state=${loadState.isStale ? {} : loadState}>${renderReport}<//>
    </main>
  `;
}

function CostTotals({ periods }) {
  const sumField = (field) => sumValues(periods.map((period) => period[field] ?? 0));
  const unpricedCount = sumField("unpriced_calls");
  const cost = {
    cost_usd: unpricedCount && !sumField("cost_usd") ? null : sumField("cost_usd"),
    unpriced_calls: unpricedCount,
  };
  const estimatePrefix = sumField("estimated_calls") ? "~" : "";
  const cacheNote =
    sumField("cache_read_tokens") > 0 &&
    `${formatPercent(sumField("cache_read_tokens") / sumField("input_tokens"))} cached`;
  return html`
    <dl class="stats tiles">
      <${Stat} label="Spend" note=${unpricedCount > 0 && `excludes ${formatNumber(unpricedCount)} unpriced`}>
        <${Cost} totals=${cost} />
      <//>
      <${Stat} label="Calls" note=${sumField("errors") > 0 && `${formatNumber(sumField("errors"))} failed`}>
        ${formatNumber(sumField("calls"))}
      <//>
      <${Stat} label="Tokens in" note=${cacheNote}>${estimatePrefix}${formatCompact(sumField("input_tokens"))}<//>
      <${Stat} label="Tokens out">${estimatePrefix}${formatCompact(sumField("output_tokens"))}<//>
    </dl>
  `;
}

/** Return one chart column per `period` ("hour" or "day") up to the present, including periods with no calls. */
function buildChartColumns(groups, period, hours) {
  const now = Date.now() / 1000;
  // The server may be in another time zone, so parse a day's date (`group.group`) as local midnight.
  const getStartTime = (group) => (period === "day" ? new Date(`${group.group}T00:00`) / 1000 : group.started_at);
  const groupsByStartTime = new Map(groups.map((group) => [getStartTime(group), group]));
  const earliestTime = Math.min(getStartTime(groups[0]) + 1, hours ? now - hours * 3600 : now - 7 * 86400);
  const addPeriods = (timestamp, offset) =>
    period === "hour"
      ? timestamp + offset * 3600
      : new Date(timestamp * 1000).setDate(new Date(timestamp * 1000).getDate() + offset) / 1000;
  let timestamp = getStartTime(groups.at(-1));
  while (addPeriods(timestamp, 1) <= now) timestamp = addPeriods(timestamp, 1);
  const columns = [];
  while (addPeriods(timestamp, 1) > earliestTime && columns.length < MAX_CHART_COLUMNS) {
    const group = groupsByStartTime.get(timestamp);
    const label = period === "day" ? formatDay(timestamp) : new Date(timestamp * 1000).toTimeString().slice(0, 5);
    const unpricedSuffix = group?.unpriced_calls ? `, ${formatNumber(group.unpriced_calls)} unpriced` : "";
    const note = group
      ? `${formatCount(group.calls, "call")}${unpricedSuffix} · p95 ${formatLatency(group.latency_p95_ms)}`
      : "No calls";
    columns.unshift({ label, title: label, values: [group?.cost_usd ?? 0], note });
    timestamp = addPeriods(timestamp, -1);
  }
  return columns;
}

function GroupTable({ groupBy, filters }) {
  const columns = Object.entries(groupBy === "tool" ? TOOL_COLUMNS : CALL_COLUMNS);
  const getMeterValue = (group) => (groupBy === "tool" ? group.input_tokens : (group.cost_usd ?? 0));
  function renderRow(group, _, groups) {
    const href =
      groupBy === "session"
        ? buildSessionHref(group.group)
        : buildHref("sessions", { ...filters, [groupBy]: group.group });
    const linkProps = groupBy !== "tool" && group.group != null && { href, "data-row": true };
    const name = group.name ?? (groupBy === "session" ? shortenId(group.group) : group.group);
    return html`
      <${linkProps ? "a" : "div"} class="table-row" ...${linkProps}>
        <span class="flex-row">
          ${
            name == null
              ? html`
                  <span class="text-muted">No ${groupBy}</span>
                `
              : html`
                  <strong class="truncate">${name}</strong>
                `
          }
          ${
            group.unpriced_calls > 0 &&
            html`
              <${Tag} tone="warning">${formatNumber(group.unpriced_calls)} unpriced<//>
            `
          }
        </span>
        <${Meter}
          fraction=${getMeterValue(group) / (getMeterValue(groups[0]) || 1)}
          color=${groupBy === "tool" ? 1 : 0}
        />
        ${columns.map(
          ([, renderCell]) => html`
            <span class="numeric">${renderCell(group)}</span>
          `,
        )}
      <//>
    `;
  }
  function formatToolNote(groups) {
    const sampleFraction = groups[0]?.tool_sample;
    const sampleNote = sampleFraction < 1 ? `Extrapolated from ${formatPercent(sampleFraction)} of the traces. ` : "";
    return `Results are in tokens, and are billed again in each later call that includes them. ${sampleNote}`;
  }
  const renderTable = ({ groups }) => html`
    <div class="table costs">
      <div class="table-head">
        <span>${formatLabel(groupBy)}</span>
        <span />
        ${columns.map(
          ([name]) => html`
            <span class="numeric">${name}</span>
          `,
        )}
      </div>
      ${groups.map(renderRow)}
    </div>
    <p class="text-muted">
      ${groupBy === "tool" && formatToolNote(groups)}
      ${groups.length === MAX_GROUPS && `The ${MAX_GROUPS} most expensive are shown.`}
    </p>
  `;
  return html`
    <${AsyncContent} state=${useApiData(appendQuery("stats", { ...filters, by: groupBy, limit: MAX_GROUPS }))}>
      ${renderTable}
    <//>
  `;
}
