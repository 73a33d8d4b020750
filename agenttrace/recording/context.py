"""The interface that code running on the recorder thread has to the recorder."""

from collections.abc import Sequence

from agenttrace.analysis.linking.linker import Linker
from agenttrace.domain.call import AnalyzedCall, Event, Session
from agenttrace.domain.exchange import HttpExchange
from agenttrace.pricing.pricer import Pricer
from agenttrace.privacy import KnownSecrets, Masker
from agenttrace.recording.batching import QueueSnapshot
from agenttrace.recording.listener import Listener
from agenttrace.recording.pipeline import Pipeline
from agenttrace.recording.stages.secrets import SessionSecretTracker
from agenttrace.recording.stages.writing import RowWriter
from agenttrace.recording.write_buffer import WriteBuffer
from agenttrace.storage.backends.base import Database
from agenttrace.storage.rows import Row
from agenttrace.utils.clock import get_timestamp


class RecorderContext:
    """Passed to each function given to `Recorder.submit`.

    It is not thread-safe: while the recorder runs, only its thread may use the context or an object that keeps it.
    The thread that owns the recorder may use it before `Recorder.start` and after `Recorder.stop`.
    """

    def __init__(
        self,
        db: Database,
        masker: Masker,
        secret_tracker: SessionSecretTracker,
        pricer: Pricer,
        launched_session: Session | None,
        pipeline: Pipeline,
        linker: Linker,
        row_writer: RowWriter,
        write_buffer: WriteBuffer,
        snapshot: QueueSnapshot,
    ) -> None:
        self.db = db
        self.masker = masker
        self.secret_tracker = secret_tracker
        self.pricer = pricer
        self.launched_session = launched_session
        """The session that all calls belong to, or None if the proxy groups calls into sessions itself."""
        self._pipeline = pipeline
        self._linker = linker
        self._row_writer = row_writer
        self._write_buffer = write_buffer
        self._snapshot = snapshot

    @property
    def open_exchanges(self) -> Sequence[HttpExchange]:
        """The exchanges that were open just before the current function was run."""
        return self._snapshot.open_exchanges

    def get_call(self, exchange: HttpExchange) -> AnalyzedCall:
        """Return the call of an open exchange, parsing and linking its request on first use."""
        return self._pipeline.process_request(exchange).call

    def get_known_secrets(self, exchange: HttpExchange) -> KnownSecrets:
        """Return the secret values that the request of an open exchange contains."""
        return self._pipeline.process_request(exchange).known_secrets

    def get_session(self, name: str | None, client_id: str | None, started_at: float) -> Session:
        """Return the launched session, else the one with this name or client id, which is created if necessary."""
        return self._linker.get_or_create_session(name, client_id, started_at)

    def add_event(self, exchange: HttpExchange, event: Event) -> None:
        """Store `event` with the call of an open exchange, when that call ends."""
        self._pipeline.process_request(exchange).events.append(event)

    def write_pending_call(self, exchange: HttpExchange) -> None:
        """Block until the call of an open exchange, its trace and its session are in the store, or writing fails."""
        self._pipeline.process_pending_call(exchange, get_timestamp())
        self._write_buffer.flush()
        self._write_buffer.wait_until_written()

    def write_tool_rows(self, session: Session, rows: list[Row]) -> None:
        """Buffer rows that come from a tool's own report, together with the row of `session`."""
        self._row_writer.write_tool_rows(session, rows)

    def add_listener(self, listener: Listener) -> None:
        self._pipeline.listeners.append(listener)

    def report_tool_miss(self, message: str) -> None:
        """Notify the listeners that a replay had no recorded result for a tool call. `message` must be masked."""
        for listener in self._pipeline.listeners:
            listener.on_tool_miss(message)
