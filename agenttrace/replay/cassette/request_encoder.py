"""Encodes requests as cassette fragments, with back-references to content that earlier calls sent."""

from dataclasses import dataclass

from agenttrace.domain.call import AnalyzedCall
from agenttrace.privacy import PLACEHOLDER_PATTERN
from agenttrace.replay.cassette.format import ContentFragment
from agenttrace.utils.sequences import count_common_prefix


@dataclass(slots=True)
class _EntrySource:
    """The latest call that sent a group of history entries.

    The entries share this object, so one assignment transfers them all to a successor that has the same prefix.
    """

    call_id: str


class RequestEncoder:
    """Encodes the requests of one session, which must be passed in the order of the file."""

    def __init__(self) -> None:
        self.sent_placeholders: set[bytes] = set()
        """The placeholders in all requests so far."""
        self._field_call_ids: dict[tuple[str, str], str] = {}
        """The first call that sent each `(field name, digest)`."""
        self._entry_locations: dict[str, tuple[_EntrySource, int]] = {}
        """The source and history index of each entry, by digest."""
        self._sources_by_call_id: dict[str, _EntrySource] = {}

    def encode_request(self, call: AnalyzedCall) -> list[ContentFragment]:
        fragments = []
        for name, block in call.request.fields.items():
            if block.message and (source_id := self._field_call_ids.get((name, block.digest))):
                fragments.append(ContentFragment(field=name, as_in=source_id))
            else:
                fragments.append(self._encode_new_content(block.data, name))
            self._field_call_ids.setdefault((name, block.digest), call.id)
        return fragments + self._encode_history(call)

    def _encode_history(self, call: AnalyzedCall) -> list[ContentFragment]:
        previous_id, previous_history = (call.previous.id, call.previous.history) if call.previous else ("", [])
        prefix_length = count_common_prefix(previous_history, call.history)
        fragments = [ContentFragment(as_in=previous_id, entries=(0, prefix_length))] if prefix_length else []
        for index, block in enumerate(call.history[prefix_length:], prefix_length):
            if index < len(previous_history) and previous_history[index].digest == block.digest:
                _append_reference(fragments, previous_id, index)
            elif block.digest in self._entry_locations:
                source, source_index = self._entry_locations[block.digest]
                _append_reference(fragments, source.call_id, source_index)
            else:
                fragments.append(self._encode_new_content(block.data))
        self._update_entry_locations(call, prefix_length)
        return fragments

    def _update_entry_locations(self, call: AnalyzedCall, prefix_length: int) -> None:
        if call.previous and (source := self._sources_by_call_id.pop(call.previous.id, None)):
            # The common prefix moves to `call`. The rest of the previous history stays with the previous call.
            self._index_entries(call.previous, prefix_length, _EntrySource(call.previous.id))
            source.call_id = call.id
            self._index_entries(call, prefix_length, source)
        else:
            source = _EntrySource(call.id)
            self._index_entries(call, 0, source)
        self._sources_by_call_id[call.id] = source

    def _index_entries(self, call: AnalyzedCall, start: int, source: _EntrySource) -> None:
        for index, block in enumerate(call.history[start:], start):
            self._entry_locations[block.digest] = source, index

    def _encode_new_content(self, data: bytes, field: str | None = None) -> ContentFragment:
        self.sent_placeholders.update(match[0] for match in PLACEHOLDER_PATTERN.finditer(data))
        return ContentFragment.from_bytes(data, field)


def _append_reference(fragments: list[ContentFragment], call_id: str, index: int) -> None:
    """Append a reference to one history entry of `call_id`, extending the last fragment if it is adjacent."""
    last = fragments[-1] if fragments else None
    if last and last.entries and (last.as_in, last.entries[1]) == (call_id, index):
        last.entries = last.entries[0], index + 1
    else:
        fragments.append(ContentFragment(as_in=call_id, entries=(index, index + 1)))
