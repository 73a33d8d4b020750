"""Replay of recorded tool results. Equal tool calls receive their results in recorded order, and each result once."""

import shlex
from collections import ChainMap, defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from agenttrace.privacy import Masker, RestoreError, restore_values
from agenttrace.recording.tool_runs import ToolRun
from agenttrace.replay.differences import iter_value_differences
from agenttrace.replay.matching.placeholders import PlaceholderValue, strip_placeholder_tags
from agenttrace.replay.responder import UnreplayableError
from agenttrace.replay.source import ReplaySource
from agenttrace.replay.tool_arguments import ToolArguments
from agenttrace.storage import lookups
from agenttrace.storage.packing import unpack
from agenttrace.storage.rows import SpanRow
from agenttrace.storage.tables.imports import find_sessions_with_other_key
from agenttrace.storage.tables.tool_runs import ToolRunRef, ToolRunRow, list_replayable_tool_runs
from agenttrace.tool_sdk.mcp_requests import CONTEXT_RECORDED_KEY, INPUT_PARAMETERS, split_arguments
from agenttrace.utils import jsonio
from agenttrace.utils.launchers import find_program

_MAX_COMPARED_RUNS = 50

type _RunKey = tuple[str, str, str]
"""The method, the tool name and the match key."""
type _RunsByArguments = dict[bytes, list[ToolRunRef]]
"""The recorded runs of one tool, by their canonical masked arguments."""


class ToolReplayResponder:
    def __init__(self, source: ReplaySource, masker: Masker, placeholder_values: dict[str, str]) -> None:
        """`placeholder_values` maps recorded placeholders to their original values. It is shared with the matcher."""
        self._source = source
        self._db = source.db
        self._masker = masker
        self._placeholder_values = placeholder_values
        self._recorded_runs = list_replayable_tool_runs(source.db, source.session_id)
        self._other_key_session_ids = find_sessions_with_other_key(source.db, masker.key_id)
        self._runs_by_span_id = {recorded.span_id: recorded for recorded in self._recorded_runs if recorded.span_id}
        self._server_commands = {recorded.server for recorded in self._recorded_runs if recorded.server}
        self._used_run_ids: set[str] = set()
        self._last_replayed_runs: dict[tuple[str, ...], ToolRunRef] = {}

    @property
    def unused_count(self) -> int:
        return sum(recorded.id not in self._used_run_ids for recorded in self._runs_by_span_id.values())

    def replay_result(self, run: ToolRun, span_id: str | None) -> bytes:
        """Return the recorded result for `run` with its masked values restored, or raise `UnreplayableError`.

        `span_id` is the id of the recorded tool span that corresponds to `run`, if that is known.
        """
        server = self._resolve_server(run.row.server)
        request_key = (server or "", run.row.method, run.row.match_key)
        arguments = ToolArguments.from_mask_result(run.arguments)
        recorded = self._find_by_span(run, arguments, span_id) or next(
            self._iter_equal_runs(run, arguments, server), None
        )
        # A client may repeat a request such as `tools/list` more often than in the recording.
        if not recorded and not run.is_tool_call:
            recorded = self._last_replayed_runs.get(request_key)
        if not recorded:
            raise UnreplayableError(self._explain_miss(run))
        self._used_run_ids.add(recorded.id)
        self._last_replayed_runs[request_key] = recorded
        row = self._load_row(recorded)
        span = lookups.get_row_by_id(self._db, SpanRow, recorded.span_id) if recorded.span_id else None
        if span and span.ended_at:
            # Model calls during the run came either from the tool, which does not run now, or from another thread.
            self._source.deprioritize_calls(recorded.session_id, row.started_at, span.ended_at)
        if b"[redacted:" in (recorded_json := unpack(row.arguments)):
            recorded_arguments = split_arguments(jsonio.loads(recorded_json))[0]
            values = self._bind_placeholders(_omit_context(arguments), recorded, recorded_arguments) or ()
            self._placeholder_values.update({each.placeholder: each.value for each in values})
        return self._restore_result(run, row)

    def _restore_result(self, run: ToolRun, row: ToolRunRow) -> bytes:
        sealed_values = self._masker.unseal_values(row.sealed) if row.sealed else {}
        values = ChainMap(self._placeholder_values, run.arguments.values, sealed_values)
        restore_plan = jsonio.loads(row.recipe) if row.recipe else None
        try:
            return restore_values(unpack(row.answer), restore_plan, values, run.known_secrets)
        except RestoreError:
            raise UnreplayableError(
                "its recorded result contains a masked value that is not sealed with an available key. Record with "
                "`privacy.seal` on; for a cassette, export it with --sealed and share `replay.cassette_key`."
            ) from None

    def _find_by_span(self, run: ToolRun, arguments: ToolArguments, span_id: str | None) -> ToolRunRef | None:
        """Return the unused recorded run of `span_id` if it matches `run`, or None.

        Arguments that came from the model may differ, because replay rewrites directories and ids in its replies.
        """
        recorded = self._runs_by_span_id.get(span_id or "")
        if not (run.requested_tool and recorded):
            return None
        if recorded.id in self._used_run_ids or recorded.method != run.row.method:
            return None
        if recorded.match_key == run.row.match_key:
            return recorded
        has_other_key = recorded.session_id in self._other_key_session_ids
        if has_other_key and self._bind_placeholders(arguments, recorded, self._load_arguments(recorded)) is not None:
            return recorded
        requested = run.requested_tool.tool_span.tool_call.arguments
        new, new_context = split_arguments(run.parsed_arguments)
        old, old_context = split_arguments(self._load_arguments(recorded))
        if new_context != old_context and not self._may_ignore_context(recorded, new_context):
            return None
        if not (isinstance(requested, dict) and isinstance(new, dict) and isinstance(old, dict)):
            return None
        # Every changed argument must have reached the tool exactly as the model requested it.
        changed_names = {name for name in new.keys() | old.keys() if new.get(name) != old.get(name)}
        is_from_model = all(name in requested and requested[name] == new.get(name) for name in changed_names)
        return recorded if changed_names and is_from_model else None

    def _iter_equal_runs(self, run: ToolRun, arguments: ToolArguments, server: str | None) -> Iterator[ToolRunRef]:
        """Yield the unused recorded runs that have the same method, name and arguments as `run`."""

        def is_available(recorded: ToolRunRef) -> bool:
            # If the server is unknown, the name and arguments identify a tool call, but no other request.
            matches_server = recorded.server == server if server is not None else run.is_tool_call
            return matches_server and recorded.id not in self._used_run_ids

        queue = self._runs_by_key.get((run.row.method, run.row.name, run.row.match_key), deque())
        while queue and queue[0].id in self._used_run_ids:
            queue.popleft()
        yield from filter(is_available, queue)
        if self._other_key_session_ids:  # Their match keys depend on another store's key.
            for recorded in filter(is_available, self._find_runs_by_arguments(run, arguments)):
                if recorded.session_id in self._other_key_session_ids:
                    yield recorded
        if context := split_arguments(run.parsed_arguments)[1]:
            for recorded in filter(is_available, self._find_runs_by_arguments(run, _omit_context(arguments))):
                if self._may_ignore_context(recorded, context):
                    yield recorded

    def _find_runs_by_arguments(self, run: ToolRun, arguments: ToolArguments) -> list[ToolRunRef]:
        """Return the runs of the tool with `arguments`, or raise `UnreplayableError` if that is ambiguous."""
        runs_by_arguments = self._runs_by_tool.get((run.row.method, run.row.name), {})
        keys = dict.fromkeys(map(jsonio.dumps_canonical, (arguments.masked, arguments.original)))
        if equal_runs := [recorded for key in keys for recorded in runs_by_arguments.get(key, ())]:
            return equal_runs
        runs_by_new_values: dict[frozenset[str], list[ToolRunRef]] = defaultdict(list)
        for key, runs in runs_by_arguments.items():
            if (
                b"[redacted:" in key
                and (values := self._bind_placeholders(arguments, runs[0], jsonio.loads(key))) is not None
            ):
                unverified = {each.placeholder for each in values if not each.is_verified}
                runs_by_new_values[frozenset(unverified - self._placeholder_values.keys())] += runs
        if frozenset() not in runs_by_new_values and len(runs_by_new_values) > 1:
            raise UnreplayableError(
                "it is ambiguous: several recorded calls differ only in values that another store has masked. "
                "If they are test data, list their type in `privacy.unmasked` and record again."
            )
        return runs_by_new_values[min(runs_by_new_values, key=len, default=frozenset())]

    def _bind_placeholders(
        self, arguments: ToolArguments, recorded: ToolRunRef, recorded_arguments: Any
    ) -> list[PlaceholderValue] | None:
        has_other_key = recorded.session_id in self._other_key_session_ids
        compute_tag = self._source.compute_tag
        return arguments.bind_placeholders(recorded_arguments, compute_tag, has_other_key, self._placeholder_values)

    def _may_ignore_context(self, recorded: ToolRunRef, context: dict[str, Any]) -> bool:
        """Return whether `recorded` was stored without its MCP context, and `context` has no input from the user."""
        if not recorded.server or INPUT_PARAMETERS & context.keys():
            return False
        return CONTEXT_RECORDED_KEY not in jsonio.loads(unpack(self._load_row(recorded).answer))

    @cached_property
    def _runs_by_tool(self) -> dict[tuple[str, str], _RunsByArguments]:
        runs_by_tool: dict[tuple[str, str], _RunsByArguments] = defaultdict(dict)
        for recorded in self._recorded_runs:
            key = jsonio.dumps_canonical(self._load_arguments(recorded))
            runs_by_tool[recorded.method, recorded.name].setdefault(key, []).append(recorded)
        return runs_by_tool

    @cached_property
    def _runs_by_key(self) -> dict[_RunKey, deque[ToolRunRef]]:
        runs_by_key: dict[_RunKey, deque[ToolRunRef]] = defaultdict(deque)
        for recorded in self._recorded_runs:
            runs_by_key[recorded.method, recorded.name, recorded.match_key].append(recorded)
        return runs_by_key

    def _resolve_server(self, command: str) -> str | None:
        """Return the recorded MCP server command that corresponds to `command`, or None if there is none.

        That is the same command or, if it is unambiguous, the same program with other arguments. An empty `command`
        denotes a Python function and is returned unchanged.
        """
        if not command:
            return command
        for compute_key in (_compute_command_key, _compute_program_key):
            matches = [recorded for recorded in self._server_commands if compute_key(recorded) == compute_key(command)]
            if len(matches) == 1:
                return matches[0]
        return command if command in self._server_commands else None

    def _explain_miss(self, run: ToolRun) -> str:
        same_name_runs = [recorded for recorded in self._recorded_runs if recorded.name == run.row.name]
        if not same_name_runs:
            return "the recording contains no direct call to it."
        unused_runs = [recorded for recorded in same_name_runs if recorded.id not in self._used_run_ids]
        if not unused_runs:
            return f"it was called more often than the {len(same_name_runs):,} recorded."
        differences_per_run = [
            list(iter_value_differences("", self._load_arguments(recorded), run.parsed_arguments))
            for recorded in unused_runs[:_MAX_COMPARED_RUNS]
        ]
        if not (differences := min(differences_per_run, key=len)):
            return "those arguments are recorded only for another server or class."
        return f"no call with these arguments is left in the recording. The nearest differs at {differences[0]}"

    def _load_arguments(self, recorded: ToolRunRef) -> Any:
        return jsonio.loads(unpack(self._load_row(recorded).arguments))

    def _load_row(self, recorded: ToolRunRef) -> ToolRunRow:
        if row := lookups.get_row_by_id(self._db, ToolRunRow, recorded.id):
            return row
        raise UnreplayableError("its recorded result is no longer stored.")


def _omit_context(arguments: ToolArguments) -> ToolArguments:
    return replace(
        arguments, masked=split_arguments(arguments.masked)[0], original=split_arguments(arguments.original)[0]
    )


def _compute_command_key(command: str) -> object:
    """Return a key that is equal for commands that differ only in their placeholder tags."""
    return strip_placeholder_tags(command)


def _compute_program_key(command: str) -> object:
    """Return a key that is equal for commands with the same program and number of arguments."""
    try:
        arguments = shlex.split(command)
    except ValueError:  # A command from a cassette may have invalid quoting.
        return command
    program = find_program(arguments)
    return program.name if program and not program.is_launcher else command, len(arguments)
