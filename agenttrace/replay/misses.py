"""Explanations of why a request has no recorded response. They are stored in replay events."""

from dataclasses import dataclass
from typing import Any

from agenttrace.replay.differences import Difference
from agenttrace.storage.tables.replay_calls import AnsweredCallRef


@dataclass(slots=True)
class MissExplanation:
    message: str
    nearest_id: str | None = None
    """The id of the most similar recorded call."""
    path: str | None = None
    """The path of the first difference from that call."""

    def to_event_data(self) -> dict[str, Any]:
        return {"nearest_id": self.nearest_id, "path": self.path}


def build_exhausted_miss(exact_matches: list[AnsweredCallRef]) -> MissExplanation:
    """Explain a miss for a request whose recorded matches have all been used."""
    frequency = "once" if len(exact_matches) == 1 else f"{len(exact_matches)} times"
    message = f"This request was recorded {frequency}, and all recorded responses have been used."
    return MissExplanation(message, exact_matches[-1].call_id)


def build_ambiguous_miss(candidates: list[AnsweredCallRef]) -> MissExplanation:
    """Explain a miss for a request that is equally close to several recorded calls, which differ from each other."""
    locations = " and ".join(f"step {call.step} of session {call.session_id}" for call in candidates[:2])
    message = (
        f"This request is ambiguous: it is equally close to {locations}, which differ only in volatile or masked "
        "values. Replay a single session, keep those values as recorded, or list test data in `privacy.unmasked`."
    )
    return MissExplanation(message, candidates[0].call_id)


def build_near_miss(nearest: AnsweredCallRef, difference: Difference, hint: str = "") -> MissExplanation:
    """Explain a miss by the request's first `difference` from the `nearest` recorded call."""
    location = f"step {nearest.step} of session {nearest.session_id}"
    message = f"The nearest recorded call is {location}, and first differs at {difference}\n{hint}".strip()
    return MissExplanation(message, nearest.call_id, difference.path)
