"""Selection of the recorded call for a request: an exact match, or else the closest equivalent one.

The nearest recorded call is used only to explain a miss, and is never replayed.
"""

from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, field

from agenttrace.dialects.types import Message
from agenttrace.domain.call import LinkedCall
from agenttrace.replay.differences import Difference, iter_leaves
from agenttrace.replay.matching.bindings import Binding, BindingKind
from agenttrace.replay.matching.candidates import IndexedRequest
from agenttrace.replay.matching.comparison import RequestComparer, SessionBindings
from agenttrace.replay.matching.features import WORD_PATTERN
from agenttrace.replay.matching.index import RecordedRequestIndex
from agenttrace.replay.matching.normalization import NormalizedRequest, RequestNormalizer
from agenttrace.replay.matching.placeholders import PLACEHOLDER_TEXT_PATTERN, strip_placeholder_tags
from agenttrace.replay.matching.selection import Equivalent, find_equivalents, select_closest
from agenttrace.replay.misses import MissExplanation, build_ambiguous_miss, build_exhausted_miss, build_near_miss
from agenttrace.replay.source import ReplaySource
from agenttrace.settings.replay import ReplaySettings
from agenttrace.storage.tables.imports import find_sessions_with_other_key
from agenttrace.storage.tables.replay_calls import AnsweredCallRef

_MAX_REWRITTEN_TEXTS = 200


@dataclass(slots=True)
class ReplayMatch:
    recorded: AnsweredCallRef
    is_exact: bool = True
    bindings: list[Binding] = field(default_factory=list)
    """An exact match has bindings too if it inherits them from a history that the provider stores."""

    def collect_placeholder_values(self, call: LinkedCall) -> dict[str, str]:
        """Return the values that `call` has for its own placeholders and for the recorded ones."""
        return call.request.collect_masked_values() | {
            binding.old: binding.new
            for binding in self.bindings
            if PLACEHOLDER_TEXT_PATTERN.fullmatch(binding.old) and not PLACEHOLDER_TEXT_PATTERN.fullmatch(binding.new)
        }

    def describe_differences(self) -> list[str]:
        """Return descriptions of the bindings: two examples of directories, and one of every other kind."""
        bindings_by_kind: dict[BindingKind, list[Binding]] = {}
        for binding in self.bindings:
            if binding.old != binding.new and not (binding.is_derived or binding.is_verified):
                bindings_by_kind.setdefault(binding.kind, []).append(binding)
        examples = [
            str(binding)
            for kind, bindings in bindings_by_kind.items()
            for binding in bindings[: 2 if kind is BindingKind.DIRECTORY else 1]
        ]
        descriptions = examples or [binding.kind.value for binding in self.bindings]
        return list(dict.fromkeys(descriptions)) or [
            "the masking, a volatile path, or the order of skills or tool results"
        ]


class ReplayMatcher:
    def __init__(self, source: ReplaySource, settings: ReplaySettings, key_id: str) -> None:
        self.placeholder_values: dict[str, str] = {}
        """The original value of each recorded placeholder that has appeared in a request so far."""
        self._source = source
        self._other_key_session_ids = find_sessions_with_other_key(source.db, key_id)
        self._normalizer = RequestNormalizer(settings)
        self._index = RecordedRequestIndex(source, self._normalizer)
        self._compute_tag = source.compute_tag
        self._comparer = RequestComparer(
            self._normalizer.volatile_patterns, self._compute_tag, self._normalizer.is_exact
        )
        self._bound_words: set[str] = set()
        """The words of the recorded values that have been bound."""
        self._bindings_by_session: dict[str, SessionBindings] = {}
        self._matches_by_call_id: dict[str, ReplayMatch] = {}
        self._last_request: NormalizedRequest | None = None

    def find_match(self, call: LinkedCall) -> ReplayMatch | None:
        """Return the unused recorded call that matches `call`, or None on a miss. This does not consume it."""
        recorded = self._source.find_unused_exact_match(call.match_key)
        match = ReplayMatch(recorded) if recorded else self._find_equivalent_match(call)
        previous_match = self._get_previous_match(call)
        # If the provider stores the history, the bindings that were inferred from it still apply.
        if match and previous_match and len(call.history) > len(call.request.history):
            inherited = dict.fromkeys(binding._replace(is_derived=True) for binding in previous_match.bindings)
            match.bindings = [*inherited, *match.bindings]
        return match

    def consume_match(self, call: LinkedCall, match: ReplayMatch) -> None:
        """Mark the recorded call as used, and retain the masked values and bindings of `call`."""
        self._source.used_call_ids.add(match.recorded.call_id)
        self.placeholder_values |= match.collect_placeholder_values(call)
        if match.bindings:
            session_bindings = self._get_session_bindings(match.recorded)
            session_bindings.add_bindings(match.bindings)
            # A timestamp is recognized without a label, so its words are never indexed.
            bound_values = session_bindings.bindings.keys() & {
                binding.old for binding in match.bindings if binding.kind not in (BindingKind.DATE, BindingKind.TIME)
            }
            self._bound_words.update(WORD_PATTERN.findall(" ".join(bound_values)))
        # To save memory in a long trace, keep the bindings only if a later call can inherit them.
        keeps_bindings = call.request.options.provider_stores_reply
        self._matches_by_call_id[call.id] = match if keeps_bindings else ReplayMatch(match.recorded)

    def record_served_reply(self, recorded: Message, rewritten: Message) -> None:
        """Retain the tool call ids and rewritten texts of a replayed reply, which later requests will resend."""
        self._comparer.served_tool_call_ids.update([tool_call.id for tool_call in recorded.tool_calls if tool_call.id])
        if rewritten is not recorded:
            pairs = zip(_iter_message_texts(rewritten), _iter_message_texts(recorded), strict=False)
            # Skip short texts, such as a path or a date alone, because the user could have typed the same text.
            rewrites = [(new, old) for new, old in pairs if new != old and (len(old.split()) > 3 or len(old) > 120)]
            rewritten_texts = self._comparer.rewritten_texts
            rewritten_texts[:] = list(dict.fromkeys([*rewrites, *rewritten_texts]))[:_MAX_REWRITTEN_TEXTS]

    def explain_miss(self, call: LinkedCall) -> MissExplanation:
        if exact_matches := self._source.get_exact_matches(call.match_key):
            return build_exhausted_miss(exact_matches)
        if closest := [equivalent.entry.recorded for equivalent in self._find_closest(call)]:
            return build_ambiguous_miss(closest) if len(closest) > 1 else build_exhausted_miss(closest)
        request = self._normalize_request(call)
        previous_match = self._get_previous_match(call)
        nearest = self._index.find_nearest(request, previous_match.recorded if previous_match else None)
        if nearest is None:
            return MissExplanation("The recording contains no similar request.")
        arguments = nearest.normalized, request, self._get_session_bindings(nearest.recorded)
        difference = self._comparer.compare(*arguments)
        if not isinstance(difference, Difference):
            return MissExplanation("The recording contains no equivalent request in this conversation.")
        hint = ""
        if self._normalizer.is_exact:
            result = RequestComparer([], self._compute_tag, is_exact=False).compare(*arguments)
            if isinstance(result, Difference):
                difference = result
            else:
                hint = "Without `--match exact` the two are equivalent."
        return build_near_miss(nearest.recorded, difference, hint)

    def _find_equivalent_match(self, call: LinkedCall) -> ReplayMatch | None:
        closest = self._find_closest(call)
        if len(closest) != 1 or (recorded := closest[0].entry.recorded).call_id in self._source.used_call_ids:
            return None
        return ReplayMatch(recorded, is_exact=False, bindings=list(dict.fromkeys(closest[0].bindings)))

    def _find_closest(self, call: LinkedCall) -> list[Equivalent]:
        """Return the closest equivalent calls. Used calls compete too, so that a repeat never takes another's reply."""
        request = self._normalize_request(call)
        previous_match = self._get_previous_match(call)
        previous_call = previous_match.recorded if previous_match else None

        def compare_entry(entry: IndexedRequest) -> Equivalent | None:
            session = self._get_session_bindings(entry.recorded)
            result = self._comparer.compare(entry.normalized, request, session)
            if isinstance(result, Difference):
                return None
            return Equivalent(entry, result, ChainMap(session.bindings, session.masked_values))

        entries = self._index.find_candidates(request, previous_call, self._comparer.rewritten_texts, self._bound_words)
        equivalents = find_equivalents(entries, compare_entry, lambda: self._collect_current_values(request))
        return select_closest(equivalents, self._index.get_successors(previous_call))

    def _collect_current_values(self, request: NormalizedRequest) -> set[str]:
        """Return the volatile and masked values of `request`, and the recorded values that are bound to them."""
        values = {*request.list_values(), *request.request.collect_masked_values().values()}
        return values | {
            binding.old
            for session in self._bindings_by_session.values()
            for binding in (*session.bindings.values(), *session.masked_values.values())
            if binding.new in values
        }

    def _normalize_request(self, call: LinkedCall) -> NormalizedRequest:
        self._last_request = self._normalizer.normalize(call.request, call.started_at, self._last_request)
        return self._last_request

    def _get_previous_match(self, call: LinkedCall) -> ReplayMatch | None:
        return self._matches_by_call_id.get(call.previous.id) if call.previous else None

    def _get_session_bindings(self, recorded: AnsweredCallRef) -> SessionBindings:
        session_id = recorded.session_id
        if session_id not in self._bindings_by_session:
            self._bindings_by_session[session_id] = SessionBindings(session_id in self._other_key_session_ids)
        return self._bindings_by_session[session_id]


def _iter_message_texts(message: Message) -> Iterator[str]:
    """Yield the text of `message` and every string in its tool call arguments, without outer whitespace and tags."""
    yield strip_placeholder_tags(message.text.strip())
    for tool_call in message.tool_calls:
        for _, value in iter_leaves("", tool_call.arguments):
            if isinstance(value, str):
                yield strip_placeholder_tags(value.strip())
