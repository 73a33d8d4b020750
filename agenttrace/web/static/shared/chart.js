// A stacked column chart, and a meter for table cells.

import { useState } from "preact/hooks";
import { roundUpToNiceNumber } from "viewer/shared/format.js";
import { html, joinClasses } from "viewer/shared/html.js";

const MAX_LABELS = 8;

export const sumValues = (values) => values.reduce((total, value) => total + value, 0);

/**
 * Render a stacked column chart. Each of `columns` has an axis `label`, a tooltip `title`, and `values` in the order of
 * `series`. Its optional `referenceValue` is drawn as a horizontal line, named `referenceLabel` in the legend.
 */
export function Chart({ label, series, columns, formatValue, referenceLabel, onSelect }) {
  const [hoveredIndex, setHoveredIndex] = useState(null);
  const maxValue = Math.max(...columns.map((column) => Math.max(sumValues(column.values), column.referenceValue ?? 0)));
  const gridStep = roundUpToNiceNumber((maxValue || 4) / 4);
  const gridValues = Array.from({ length: Math.ceil((maxValue || 4) / gridStep) + 1 }, (_, index) => index * gridStep);
  const toCssHeight = (value) => `${(value / gridValues.at(-1)) * 100}%`;
  const labelInterval = Math.ceil(columns.length / MAX_LABELS);
  const renderColumn = (column, index) => html`
    <div
      class=${joinClasses("column", column.selected && "selected")}
      onPointerEnter=${() => setHoveredIndex(index)}
      onClick=${() => onSelect?.(column)}
    >
      <div class="stack">
        ${column.values.map(
          (value, seriesIndex) =>
            value > 0 &&
            html`
              <i class="series-${series[seriesIndex].color}" style=${{ height: toCssHeight(value) }} />
            `,
        )}
        ${
          column.referenceValue != null &&
          html`
            <b style=${{ bottom: toCssHeight(column.referenceValue) }} />
          `
        }
      </div>
      ${
        index % labelInterval === 0 &&
        html`
          <span class=${joinClasses("column-label", index % (2 * labelInterval) > 0 && "minor")}>${column.label}</span>
        `
      }
    </div>
  `;
  return html`
    <div
      class=${joinClasses("chart", onSelect && "selectable", columns.length > 60 && "dense")}
      role="img"
      aria-label=${label}
    >
      <div class="plot" onPointerLeave=${() => setHoveredIndex(null)}>
        ${gridValues.map(
          (value) => html`
            <div class="gridline" style=${{ bottom: toCssHeight(value) }}><span>${formatValue(value)}</span></div>
          `,
        )}
        ${columns.map(renderColumn)}
        ${
          columns[hoveredIndex] &&
          html`
            <${Tooltip}
              column=${columns[hoveredIndex]}
              position=${(hoveredIndex + 0.5) / columns.length}
              ...${{ series, formatValue, referenceLabel }}
            />
          `
        }
      </div>
      <div class="legend">
        ${series.map(
          ({ name, color }) => html`
            <span>
              <i class="swatch series-${color}" />
              ${name}
            </span>
          `,
        )}
        ${
          referenceLabel &&
          html`
            <span>
              <i class="swatch reference-line" />
              ${referenceLabel}
            </span>
          `
        }
      </div>
    </div>
  `;
}

function Tooltip({ column, position, series, formatValue, referenceLabel }) {
  const style =
    position < 0.5 ? { left: `calc(${position * 100}% + 24px)` } : { right: `calc(${100 - position * 100}% + 24px)` };
  const renderLine = (swatchClass, name, value) => html`
    <div>
      <i class="swatch ${swatchClass}" />
      ${name}
      <b>${formatValue(value)}</b>
    </div>
  `;
  const renderSeriesLine = ({ name, color }, index) =>
    column.values[index] > 0 && renderLine(`series-${color}`, name, column.values[index]);
  return html`
    <div class="tooltip" style=${style}>
      <strong>${column.title}</strong>
      ${series.map(renderSeriesLine)}
      ${column.referenceValue != null && renderLine("reference-line", referenceLabel, column.referenceValue)}
      ${
        column.note &&
        html`
          <div class="text-muted">${column.note}</div>
        `
      }
    </div>
  `;
}

/** Render a horizontal bar filled to `fraction` (0 to 1). `color` is the number of a `--series-N` variable. */
export const Meter = ({ fraction, color = 0 }) => html`
  <span class="meter"><i class="series-${color}" style=${{ width: `${fraction * 100}%` }} /></span>
`;
