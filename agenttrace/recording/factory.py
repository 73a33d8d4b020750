"""Constructs the recorder and all of its parts."""

from typing import NamedTuple

from agenttrace.analysis.linking.linker import Linker
from agenttrace.domain.call import Session
from agenttrace.domain.request import RequestParser
from agenttrace.enums import SessionSource
from agenttrace.pricing.files import load_pricer, load_token_counter
from agenttrace.privacy import Masker
from agenttrace.recording.batching import ExchangeQueue
from agenttrace.recording.context import RecorderContext
from agenttrace.recording.detection import DetectorRunner
from agenttrace.recording.linking.cluster import ClusterCoordinator
from agenttrace.recording.linking.link_index import LinkIndex
from agenttrace.recording.linking.open_streams import OpenStreamIndexer
from agenttrace.recording.pipeline import Pipeline
from agenttrace.recording.recorder import Recorder
from agenttrace.recording.rows.storage_policy import StoragePolicy
from agenttrace.recording.run_info import RunInfo
from agenttrace.recording.stages.linking import CallLinker
from agenttrace.recording.stages.parsing import CallParser
from agenttrace.recording.stages.secrets import SessionSecretTracker
from agenttrace.recording.stages.writing import RowWriter
from agenttrace.recording.worker import RecorderWorker
from agenttrace.recording.write_buffer import WriteBuffer
from agenttrace.settings import Settings
from agenttrace.storage.session_order import SessionOrder
from agenttrace.storage.store import Store
from agenttrace.storage.writing.spool import Spool
from agenttrace.storage.writing.writer import StoreWriter
from agenttrace.utils.clock import get_timestamp, reset_clock
from agenttrace.utils.ids import generate_id


class SessionOrigin(NamedTuple):
    """The session that a launched session replays or was forked from."""

    session_id: str
    forked_at: int | None = None


def build_recorder(
    settings: Settings, store: Store, source: SessionSource, run: RunInfo | None, origin: SessionOrigin | None
) -> tuple[Recorder, RecorderContext]:
    """Return a recorder that has not been started, and its context. With `run`, all calls belong to one new session.

    The recorder's threads inherit the caller's log redirection.
    """
    file_restorer = store.enable_restoration()
    db = store.connect("recorder")
    session_order = SessionOrder(db)
    reset_clock()
    masker = Masker(store.key, settings.privacy)
    pricer = load_pricer(store.data_directory, settings.prices)
    writer = StoreWriter(store.connect("writer"), Spool(store.spool_path), file_restorer)
    session = _create_session(run, source, origin, masker) if run else None
    program = masker.mask_text(run.program) if run and run.program else None
    # Only always-on proxies continue each other's conversations.
    cluster = ClusterCoordinator(db, store.data_directory) if not run and source == SessionSource.LIVE else None

    queue = ExchangeQueue(may_reset_clock=run is None)
    # Linking one call can require processing the open stream of another, hence the forward reference.
    open_streams = OpenStreamIndexer(queue.snapshot, lambda exchange: pipeline.process_open_stream(exchange))
    link_index = LinkIndex(db, cluster, is_reloadable=settings.content == "whole")
    linker = Linker(link_index, masker.compute_digest, source, session, program)
    write_buffer = WriteBuffer(db, writer, StoragePolicy(settings, masker), link_index, open_streams, cluster)
    # Only an always-on proxy writes enough to need the prefix. Runs of a command repeat each other and share artifacts.
    row_writer = RowWriter(write_buffer, masker, run, uses_key_prefix=cluster is not None)
    request_parser = RequestParser(masker)
    secret_tracker = SessionSecretTracker(db, masker, request_parser)
    pipeline: Pipeline = Pipeline(
        CallParser(masker, request_parser, secret_tracker),
        CallLinker(
            linker, link_index, open_streams, cluster, write_buffer, queue.snapshot, session_order, secret_tracker
        ),
        DetectorRunner(settings, db, pricer),
        row_writer,
        pricer,
        load_token_counter(store.data_directory),
        queue,
    )
    write_buffer.refresh()

    context = RecorderContext(
        db, masker, secret_tracker, pricer, session, pipeline, linker, row_writer, write_buffer, queue.snapshot
    )
    worker = RecorderWorker(queue, pipeline, write_buffer, link_index, open_streams, cluster)
    return Recorder(queue, worker, context, row_writer, write_buffer, writer), context


def _create_session(run: RunInfo, source: SessionSource, origin: SessionOrigin | None, masker: Masker) -> Session:
    now = get_timestamp()
    name = masker.mask_text(run.name) if run.name else None
    origin_id, forked_at = origin or (None, None)
    session = Session(generate_id(), now, now, source, name, origin_id=origin_id, forked_at=forked_at)
    # Without a command, this is `serve --replay`, whose live calls may come from the users themselves.
    session.is_experiment = source == SessionSource.FORK and bool(run.command)
    return session
