// List filters. They are stored in the URL, and each active field filter has a chip that clears it.

import { formatLabel } from "viewer/shared/format.js";
import { html } from "viewer/shared/html.js";
import { Icon } from "viewer/shared/icons.js";
import { updateQuery } from "viewer/shared/router.js";

export const PERIODS = { "1h": "Last hour", "24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days" };
const FIELDS = ["model", "agent", "user", "key"];

/** Return the parameters of `query` that every API endpoint that reads calls accepts as filters. */
export const pickFilters = (query) =>
  Object.fromEntries(["since", "until", ...FIELDS].map((name) => [name, query[name]]));

/** Apply `changes` to the filters, and reset pagination to the first page. */
export const updateFilters = (changes) => updateQuery({ ...changes, after: null });

/** Render a drop-down. `options` maps each value to its label. An unlisted `value` from the URL is added to them. */
export function Select({ label, options, value = "", onChange }) {
  const allOptions = Object.hasOwn(options, value) ? options : { ...options, [value]: value };
  return html`
    <select aria-label=${label} value=${value} onChange=${(event) => onChange(event.target.value)}>
      ${Object.entries(allOptions).map(
        ([optionValue, optionLabel]) => html`
          <option value=${optionValue}>${optionLabel}</option>
        `,
      )}
    </select>
  `;
}

export function FieldFilters({ query }) {
  function handleSubmit(event) {
    event.preventDefault();
    const { field, filterValue } = event.target.elements;
    updateFilters({ [field.value]: filterValue.value.trim() });
    filterValue.value = "";
  }
  const renderChip = (name) => html`
    <button class="chip" aria-label="Clear the ${name} filter" onClick=${() => updateFilters({ [name]: null })}>
      ${formatLabel(name)}
      <strong class="truncate">${query[name]}</strong>
      <${Icon} name="close" />
    </button>
  `;
  return html`
    <form class="input-group" onSubmit=${handleSubmit}>
      <select name="field" aria-label="Filter by">
        ${FIELDS.map(
          (name) => html`
            <option value=${name}>${formatLabel(name)}</option>
          `,
        )}
      </select>
      <input name="filterValue" aria-label="Filter value" placeholder="Filter…" autocomplete="off" />
    </form>
    ${[...FIELDS, "until"].filter((name) => query[name]).map(renderChip)}
  `;
}
