"""What the pipeline's stages pass to each other."""

from dataclasses import dataclass

from agenttrace.domain.call import AnalyzedCall, Event, ParsedCall
from agenttrace.domain.exchange import HttpExchange
from agenttrace.privacy import KnownSecrets
from agenttrace.storage.payload import Payload
from agenttrace.storage.writing.write_unit import WriteUnit


@dataclass(slots=True)
class StagedCall[C: ParsedCall]:
    """A masked call together with the unmasked data that it came from, which must never be stored or logged."""

    exchange: HttpExchange
    call: C
    known_secrets: KnownSecrets
    """The values to mask in the response."""


@dataclass(slots=True)
class ActiveCall(StagedCall[AnalyzedCall]):
    """A call whose request has been processed and whose final rows have not been buffered yet."""

    payload: Payload
    unit: WriteUnit
    """The rows that have been built but not buffered."""
    events: list[Event]
    parent_span_id: str | None
    """The span of the call that this one continues."""
    deletion_count: int
    """The store's count of deletions when the request's rows were built."""
    pending_written_at: float = 0
    """When its pending rows were last buffered, or 0 if its payload row still has to be written."""
    response_body: bytes = b""
    """Masked and in text form. Empty until the response has been parsed."""
