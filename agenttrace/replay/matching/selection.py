"""Selection of the closest of the recorded requests that are equivalent to a request."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from typing import NamedTuple

from agenttrace.replay.matching.bindings import Binding, BindingKind
from agenttrace.replay.matching.candidates import IndexedRequest

# Requests that differ only in these values count as equal: the values neither identify a call nor change its meaning.
_NOISE_KINDS = frozenset(
    {
        BindingKind.CHUNK_ID,
        BindingKind.CLIENT_BUILD,
        BindingKind.DURATION,
        BindingKind.TIME,
        BindingKind.TOKEN_COUNT,
        BindingKind.TOOL_CALL_ID,
    }
)
MAX_UNPRUNED_CLASSES = 8


class Equivalent(NamedTuple):
    entry: IndexedRequest
    bindings: list[Binding]
    established: Mapping[str, Binding]
    """The bindings of earlier requests in the entry's session, by recorded value."""

    def collect_changes(self) -> frozenset[tuple[str, str]]:
        """Return each significant `(recorded, current)` pair of values that is not known to be equal."""
        return frozenset(
            (binding.old, binding.new)
            for binding in self.bindings
            if not (binding.kind in _NOISE_KINDS or binding.is_derived or binding.is_verified)
        )

    def collect_unexplained_values(self) -> frozenset[str]:
        """Return the current values that have changed in a way that no earlier request has established."""
        established = self.established
        return frozenset(
            new for old, new in self.collect_changes() if old not in established or established[old].new != new
        )


def find_equivalents(
    entries: list[IndexedRequest],
    compare: Callable[[IndexedRequest], Equivalent | None],
    collect_current_values: Callable[[], Set[str]],
) -> list[Equivalent]:
    """Return the first equivalent entry for each sequence of volatile values, omitting some that cannot be closest.

    `collect_current_values` returns the recorded values that the request still has, or has in their bound form.
    """
    if len(entries) <= MAX_UNPRUNED_CLASSES:
        return [equivalent for entry in entries if (equivalent := compare(entry))]
    classes: dict[tuple[str, ...], list[IndexedRequest]] = defaultdict(list)
    for entry in entries:
        classes[entry.values].append(entry)
    current_values = collect_current_values()
    ranked = [(frozenset(filter(current_values.__contains__, values)), group) for values, group in classes.items()]
    ranked.sort(key=lambda item: -len(item[0]))
    equivalents: list[Equivalent] = []
    most_unchanged: frozenset[str] = frozenset()
    for unchanged, group in ranked:
        if not unchanged < most_unchanged and (equivalent := next(filter(None, map(compare, group)), None)):
            most_unchanged = most_unchanged or unchanged
            equivalents.append(equivalent)
            if len(equivalents) > MAX_UNPRUNED_CLASSES:
                break
    return sorted(equivalents, key=lambda equivalent: entries.index(equivalent.entry))


def select_closest(equivalents: list[Equivalent], successors: Collection[IndexedRequest]) -> list[Equivalent]:
    """Return the closest of `equivalents`, one for each distinct request. More than one means that it is ambiguous.

    An entry is closest if every value that has changed for it has also changed for all others. In a tie, the
    `successors` of the previously replayed call take precedence. Among equal requests, the first is returned.
    """
    if len(equivalents) < 2:
        return equivalents
    unexplained = [equivalent.collect_unexplained_values() for equivalent in equivalents]
    closest = [
        equivalent
        for equivalent, values in zip(equivalents, unexplained, strict=True)
        if not any(other < values for other in unexplained)
    ]
    continuations = [equivalent for equivalent in closest if equivalent.entry in successors]
    continued_changes = {equivalent.collect_changes() for equivalent in continuations}
    return _deduplicate(each for each in closest if not continuations or each.collect_changes() in continued_changes)


def _deduplicate(equivalents: Iterable[Equivalent]) -> list[Equivalent]:
    first_by_changes: dict[object, Equivalent] = {}
    for equivalent in equivalents:
        first_by_changes.setdefault(equivalent.collect_changes(), equivalent)
    return list(first_by_changes.values())
