// The Sessions page: a polled session list with search and filters.

import { useRef } from "preact/hooks";
import { SearchResults } from "viewer/pages/search-results.js";
import { SessionTable } from "viewer/pages/session-table.js";
import { CommandSnippet } from "viewer/shared/command.js";
import { AsyncContent, EmptyState } from "viewer/shared/components.js";
import { useApiData } from "viewer/shared/data-hooks.js";
import { FieldFilters, PERIODS, pickFilters, Select, updateFilters } from "viewer/shared/filters.js";
import { formatLabel } from "viewer/shared/format.js";
import { html } from "viewer/shared/html.js";
import { Icon } from "viewer/shared/icons.js";
import { appendQuery, buildHref } from "viewer/shared/router.js";
import { useRowNavigation, useShortcuts } from "viewer/shared/shortcuts.js";

const POLL_INTERVAL_MS = 1000;
const STATUSES = ["running", "completed", "degraded", "incomplete", "failed", "loop_detected", "budget_exceeded"];
const STATUS_OPTIONS = {
  "": "Any status",
  ...Object.fromEntries(STATUSES.map((status) => [status, formatLabel(status)])),
};

export function SessionsPage({ query }) {
  useRowNavigation();
  return html`
    <main class="page" key=${query.after}>
      <div class="toolbar">
        <h1>Sessions</h1>
        <${SearchForm} value=${query.q} />
        ${
          !query.q &&
          html`
            <${Select}
              label="Status"
              options=${STATUS_OPTIONS}
              value=${query.status}
              onChange=${(status) => updateFilters({ status })}
            />
          `
        }
        <${Select}
          label="Period"
          options=${{ "": "Any time", ...PERIODS }}
          value=${query.since}
          onChange=${(since) => updateFilters({ since })}
        />
        <${FieldFilters} query=${query} />
      </div>
      <${query.q ? SearchResults : SessionList} query=${query} />
    </main>
  `;
}

function SessionList({ query }) {
  const path = appendQuery("sessions", { ...pickFilters(query), status: query.status, after: query.after });
  const loadState = useApiData(path, { pollIntervalMs: POLL_INTERVAL_MS });
  function renderSessions({ sessions, next }) {
    if (!sessions.length && path === "sessions")
      return (
        !loadState.isStale &&
        html`
          <${QuickStart} />
        `
      );
    if (!sessions.length)
      return html`
        <${EmptyState} title="No matching sessions">
          <a class="button" href=${buildHref("sessions")}>Clear the filters</a>
        <//>
      `;
    return html`
      <${SessionTable} sessions=${sessions} />
      <div class="pagination">
        ${
          query.after &&
          html`
            <a class="button" href=${buildHref("sessions", { ...query, after: null })}>Newest</a>
          `
        }
        ${
          next &&
          html`
            <a class="button" href=${buildHref("sessions", { ...query, after: next })}>Older</a>
          `
        }
      </div>
    `;
  }
  return html`
    <${AsyncContent} state=${loadState}>${renderSessions}<//>
  `;
}

function SearchForm({ value = "" }) {
  const inputRef = useRef();
  useShortcuts({ "/": () => inputRef.current.select() });
  function handleSubmit(event) {
    event.preventDefault();
    updateFilters({ q: inputRef.current.value.trim(), status: null });
    inputRef.current.blur();
  }
  // The input is uncontrolled, so that a re-render after a poll does not discard what the user has typed.
  return html`
    <form class="search" role="search" onSubmit=${handleSubmit}>
      <${Icon} name="search" />
      <input
        key=${value}
        ref=${inputRef}
        type="search"
        defaultValue=${value}
        aria-label="Search"
        placeholder="Search prompts, replies and tool data"
        onInput=${(event) => event.target.value || updateFilters({ q: null })}
      />
      <kbd>/</kbd>
    </form>
  `;
}

const QuickStart = () => html`
  <${EmptyState} title="Nothing is recorded yet">
    <p>Run one of these commands in the directory where you started the viewer. Sessions appear here in real time.</p>
    <div class="quick-start">
      <h3>Run the demo, with no API key</h3>
      <${CommandSnippet} name="demo" />
      <h3>Record your agent, with no change to its code</h3>
      <${CommandSnippet} name="run" args="-- python my_agent.py" />
      <h3>Or keep a proxy running, and point agents at its base URL</h3>
      <${CommandSnippet} name="serve" />
    </div>
  <//>
`;
