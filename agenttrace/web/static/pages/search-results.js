// Search results: sessions that match by name, and text matches at the step where the text first appeared.

import { SessionTable } from "viewer/pages/session-table.js";
import { AsyncContent, Section } from "viewer/shared/components.js";
import { useApiData } from "viewer/shared/data-hooks.js";
import { pickFilters } from "viewer/shared/filters.js";
import { formatCount, formatLabel, formatShortDateTime, shortenId } from "viewer/shared/format.js";
import { html } from "viewer/shared/html.js";
import { appendQuery, buildSessionHref } from "viewer/shared/router.js";

const MAX_HITS = 200;

function highlightMatch(text, searchText) {
  const index = text.toLowerCase().indexOf(searchText.toLowerCase());
  return index < 0
    ? text
    : html`
        ${text.slice(0, index)}
        <mark>${text.slice(index, index + searchText.length)}</mark>
        ${text.slice(index + searchText.length)}
      `;
}

export function SearchResults({ query }) {
  const loadState = useApiData(appendQuery("search", { ...pickFilters(query), q: query.q, limit: MAX_HITS }));
  const renderHit = (hit) => html`
    <a class="table-row" data-row href=${buildSessionHref(hit.session_id, { step: hit.step })}>
      <strong class="truncate">${hit.session_name ?? shortenId(hit.session_id)}</strong>
      <span class="text-secondary">Step ${hit.step}</span>
      <span class="text-secondary">${formatLabel(hit.role)}</span>
      <span class="text">${highlightMatch(hit.excerpt, query.q)}</span>
      <span class="numeric text-muted">${formatShortDateTime(hit.started_at)}</span>
    </a>
  `;
  const renderResults = ({ sessions, hits }) => html`
    ${
      sessions.length > 0 &&
      html`
        <${SessionTable} sessions=${sessions} />
      `
    }
    <${Section}
      title="In recorded text"
      note=${hits.length < MAX_HITS ? formatCount(hits.length, "result") : `The newest ${MAX_HITS} results`}
    >
      ${
        hits.length
          ? html`
              <div class="table search-hits">${hits.map(renderHit)}</div>
            `
          : html`
              <p class="text-muted">No prompt, reply or tool data contains this text.</p>
            `
      }
    <//>
  `;
  return html`
    <${AsyncContent} state=${loadState.isStale ? {} : loadState}>${renderResults}<//>
  `;
}
