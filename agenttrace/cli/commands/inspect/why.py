"""The `why` command."""

import click

from agenttrace.analysis.provenance import Occurrence, find_occurrences
from agenttrace.cli.options import json_option, pass_settings
from agenttrace.cli.output import format_single_line, print_json, print_table, style_dim
from agenttrace.errors import AgentTraceError
from agenttrace.queries.call_loader import CallLoader
from agenttrace.queries.stored_forms import StoredForms
from agenttrace.settings import Settings
from agenttrace.storage.store import Store

_MAX_TABLE_ROWS = 20
_SOURCE_TEMPLATES = {
    "system": "the system prompt",
    "user": "a user message",
    "assistant": "an assistant message that the client supplied",
    "tools": "the definition of {tool}",
    "tool": "the result of {tool}",
}


@click.command("why")
@click.argument("ref")
@click.argument("text")
@json_option
@pass_settings
def show_provenance(settings: Settings, ref: str, text: str, as_json: bool) -> None:
    """Show the message and step at which TEXT first entered the context, and its later occurrences.

    REF is a session or trace id, a prefix of one, a session's name, or `last`. TEXT is case-insensitive, and may be
    the original of a masked value.
    """
    if not text.strip():
        raise AgentTraceError("TEXT is empty. Specify the value to search for.")
    store = Store(settings)
    stored_forms = StoredForms(store, settings.privacy)
    session, trace = stored_forms.resolve_ref(ref)
    calls = CallLoader(store.db).load_session_calls(session.id)
    if trace:
        calls = [call for call in calls if call.trace.id == trace.id]
    if not calls:
        raise AgentTraceError(
            f"Session {session.id[:8]} has no stored content to search (its content level is `{session.kept}`)."
        )
    forms = stored_forms.list_text_forms(text)
    occurrences = next(filter(None, (find_occurrences(calls, form) for form in forms)), None)
    if not occurrences:
        raise AgentTraceError(
            f"No message or reply in {ref} contains {format_single_line(forms[0])!r}. Try a shorter substring."
        )
    if as_json:
        print_json(occurrences)
    else:
        _print_occurrences(occurrences, session.id)


def _print_occurrences(occurrences: list[Occurrence], session_id: str) -> None:
    first, *later = occurrences
    if first.source == "model":
        summary = f"It first appears at step {first.step}, in {_format_source(first)}. The context did not contain it."
    else:
        message_note = f", message {first.message}" if first.message else ""
        summary = f"It entered the context at step {first.step}{message_note}: {_format_source(first)}."
    click.echo(f"{format_single_line(summary)}\n\n    {format_single_line(first.excerpt)}\n")
    if later:
        rows = [(item.step, _format_source(item), item.excerpt) for item in later[:_MAX_TABLE_ROWS]]
        print_table([">step", "then in", "text"], rows)
        omitted_count = len(later) - len(rows)
        click.echo(style_dim(f"And {omitted_count} more. Use --json to list all.\n") if omitted_count else "")
    click.echo(style_dim(f"See the full step with `agenttrace show {session_id[:8]} --step {first.step}`."))


def _format_source(occurrence: Occurrence) -> str:
    if occurrence.source == "model":
        return f"the model's call to {occurrence.tool}" if occurrence.tool else "the model's reply"
    source = _SOURCE_TEMPLATES[occurrence.source].format(tool=occurrence.tool or "a tool")
    return source + (f", called at step {occurrence.asked_at}" if occurrence.asked_at else "")
