// Formatting of numbers, costs, durations and dates. Timestamps are Unix times in seconds.

const NUMBER_FORMAT = new Intl.NumberFormat("en");
const COMPACT_FORMAT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const createDateFormat = (options) => new Intl.DateTimeFormat("en-GB", options);
const TIME_FORMAT = createDateFormat({ timeStyle: "medium" });
const DATE_TIME_FORMAT = createDateFormat({ dateStyle: "medium", timeStyle: "medium" });
const DAY_FORMAT = createDateFormat({ day: "numeric", month: "short" });

export const formatNumber = (value) => NUMBER_FORMAT.format(value);
export const formatCompact = (value) =>
  value < 10000 ? formatNumber(Math.round(value)) : COMPACT_FORMAT.format(value);
export const formatCount = (value, noun) => `${formatNumber(value)} ${noun}${value === 1 ? "" : "s"}`;
export const formatPercent = (fraction) => (fraction > 0 && fraction < 0.01 ? "<1%" : `${Math.round(fraction * 100)}%`);
export const shortenId = (id) => id.slice(0, 8);
export const getSessionName = (session) => session.name || session.title || `Session ${shortenId(session.id)}`;

/** Convert a snake_case `name` to a label: `tool_loop` becomes `Tool loop`. */
export const formatLabel = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

/** Convert an error code such as `replay_miss` to a label. Return any other message unchanged. */
export const formatError = (error) => (/^[a-z_]+$/.test(error) ? formatLabel(error) : error);

/** Format `amount` in US dollars. An unknown cost is formatted as "unpriced", never as zero. */
export function formatCost(amount) {
  if (amount == null) return "unpriced";
  const digitCount = amount >= 1 || !amount ? 2 : amount >= 0.001 ? 4 : 6;
  return `$${amount.toLocaleString("en", { minimumFractionDigits: digitCount, maximumFractionDigits: digitCount })}`;
}

export function formatDuration(ms) {
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  if (ms < 59950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes}m ${seconds % 60}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

export const formatDay = (timestamp) => DAY_FORMAT.format(timestamp * 1000);
export const formatDateTime = (timestamp) => DATE_TIME_FORMAT.format(timestamp * 1000);

/** Format `timestamp`, omitting the date if it is today, and the year and seconds if it is in the current year. */
export function formatShortDateTime(timestamp) {
  const date = new Date(timestamp * 1000);
  if (date.toDateString() === new Date().toDateString()) return TIME_FORMAT.format(date);
  return date.getFullYear() === new Date().getFullYear()
    ? `${formatDay(timestamp)}, ${TIME_FORMAT.format(date).slice(0, 5)}`
    : formatDateTime(timestamp);
}

/** Return the smallest number of the form 1, 2 or 5 times a power of ten that is at least `value`. */
export function roundUpToNiceNumber(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 5, 10].find((factor) => power * factor >= value);
}
