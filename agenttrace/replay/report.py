"""Reporting of a replay's results: the kinds of its events, and the summary that is printed when it ends."""

from agenttrace.recording.listener import ReplayReport
from agenttrace.utils.formatting import format_cost, format_count

# These values are stored, and the viewer depends on them.
MISS_EVENT_KIND = "replay_miss"
EQUIVALENT_EVENT_KIND = "replay_equivalent"
FORKED_EVENT_KIND = "replay_forked"

_MAX_LISTED_ITEMS = 6


def format_replay_summary(report: ReplayReport, is_single_session: bool) -> list[str]:
    """Return the lines of the summary. Unused steps are listed only if their numbers belong to a single session."""
    equivalent_count = len(report.equivalent_matches)
    totals = (
        f"Replayed {format_count(report.exact_count + equivalent_count, 'call')}: "
        f"{report.exact_count:,} exact, {equivalent_count:,} equivalent, {report.refused_count:,} missed, "
        f"{len(report.unused_steps):,} recorded but unused"
    )
    if report.unused_steps and is_single_session:
        steps = [str(step) for step in dict.fromkeys(report.unused_steps)]
        totals += f" (step {_join_truncated(steps, ', ')})"
    totals += "."
    if report.saved_usd or not report.unpriced_count:
        totals += f" Saved {format_cost(report.saved_usd, report.unpriced_count)}."
    lines = [totals]
    if differences := list(dict.fromkeys(text for note in report.equivalent_matches for text in note.differences)):
        lines.append(f"Differences: {_join_truncated(differences, '; ')}.")
    if report.forked_at:
        lines.append(f"Calls from step {report.forked_at} onward were forwarded to the provider.")
    return lines


def _join_truncated(items: list[str], separator: str) -> str:
    omitted_count = len(items) - _MAX_LISTED_ITEMS
    return separator.join(items[:_MAX_LISTED_ITEMS]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")
