"""The recorder thread, and the interface that other threads have to it."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from agenttrace.domain.exchange import HttpExchange
from agenttrace.enums import InterruptedBy
from agenttrace.errors import AgentTraceError
from agenttrace.recording.batching import ExchangeQueue
from agenttrace.recording.context import RecorderContext
from agenttrace.recording.stages.writing import RowWriter
from agenttrace.recording.worker import RecorderWorker
from agenttrace.recording.write_buffer import WriteBuffer
from agenttrace.storage.writing.writer import StoreWriter
from agenttrace.utils.logs import STDERR_HANDLER, log_internal_error, redirect_logs
from agenttrace.utils.restarts import run_with_restarts

logger = logging.getLogger(__name__)

MAX_QUEUED_BYTES = 12 * 1024 * 1024
_MAX_PRELOAD_WAIT_SECONDS = 2
_STOPPED_MESSAGE = "The recorder has stopped."

type _Job = tuple[Callable[[RecorderContext], Any], Callable[[Any, Exception | None], None]]
"""A function, and the callback that receives its result or its exception."""


class RecorderStoppedError(AgentTraceError):
    """The recorder thread has crashed or has been stopped, so a submitted function will never run."""


class RecorderHealth(NamedTuple):
    problem: str | None
    """Why calls are not being stored, or None if they are."""
    is_running: bool
    call_count: int
    lost_count: int
    open_count: int
    """The number of exchanges that were open when the queue was last drained."""
    queued_bytes: int


class Recorder:
    """Created by `factory.build_recorder`. The event loop may call any method that is not documented as blocking."""

    def __init__(
        self,
        queue: ExchangeQueue,
        worker: RecorderWorker,
        context: RecorderContext,
        row_writer: RowWriter,
        write_buffer: WriteBuffer,
        writer: StoreWriter,
    ) -> None:
        self._queue = queue
        self._worker = worker
        self._context = context
        self._row_writer = row_writer
        self._write_buffer = write_buffer
        self._writer = writer
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        """A None item only wakes the thread."""
        self._current_jobs: deque[_Job] = deque()
        self._is_idle = False
        self._is_stopping = False
        self._has_stopped = False
        self._has_final_flush_failed = False
        self._thread = threading.Thread(
            target=self._run, name="agenttrace-recorder", daemon=True, context=copy_context()
        )

    def start(self) -> None:
        self._thread.start()

    async def on_exchange_opened(self, exchange: HttpExchange) -> None:
        """Register `exchange`, and wait while the queue is full, which slows traffic to what can be recorded."""
        self._queue.add_open(exchange)
        if self._is_idle:
            self._is_idle = False
            self._jobs.put(None)
        if not self._worker.has_preloaded:
            # Otherwise the first call would be answered, but not stored until the imports have finished.
            with suppress(RecorderStoppedError, TimeoutError):
                await asyncio.wait_for(self.submit(lambda context: self._worker.preload()), _MAX_PRELOAD_WAIT_SECONDS)
        while self._queue.queued_bytes > MAX_QUEUED_BYTES and not (self._has_stopped or self._is_stopping):
            with suppress(RecorderStoppedError):
                await self.submit(lambda context: None)

    def on_exchange_ended(self, exchange: HttpExchange) -> None:
        self._queue.add_ended(exchange)

    def submit[T](self, function: Callable[[RecorderContext], T]) -> asyncio.Future[T]:
        """Run `function` on the recorder thread, after every exchange that has ended so far has been processed.

        The future raises `RecorderStoppedError` if the thread stops first.
        """
        loop = asyncio.get_running_loop()
        future: asyncio.Future[T] = loop.create_future()

        def on_done(result: T, error: Exception | None) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(_resolve_future, future, result, error)

        self._enqueue_job((function, on_done))
        return future

    def wait_until_flushed(self) -> None:
        """Block until every exchange that has ended is in the store, or writing fails.

        Raise `RecorderStoppedError` if the thread stops first.
        """
        future: Future[None] = Future()
        self._enqueue_job((lambda context: self._write_buffer.flush(), partial(_resolve_future, future)))
        future.result()
        self._writer.wait_until_written()

    def get_health(self) -> RecorderHealth:
        return RecorderHealth(
            problem=self._writer.failure_reason or (_STOPPED_MESSAGE if self._has_stopped else None),
            is_running=not self._has_stopped,
            call_count=self._row_writer.call_count,
            lost_count=self._writer.lost_call_count,
            open_count=len(self._queue.snapshot.open_exchanges),
            queued_bytes=self._queue.queued_bytes + self._writer.pending_bytes,
        )

    def stop(self, exit_code: int | None) -> RecorderContext:
        """End the open exchanges, stop the threads, and block until everything is written.

        Return the context, which now belongs to the calling thread. The caller must close its `db`.
        """
        for exchange in self._queue.list_open_exchanges():
            if not exchange.interrupted_by:
                exchange.mark_interrupted(InterruptedBy.PROXY, "The proxy stopped while this call was in flight.")
            self._queue.add_ended(exchange)
        self._is_stopping = True
        self._jobs.put(None)
        self._thread.join()
        try:
            self._worker.drain_queue()
        except Exception as error:
            _log_crash(error)
        self._write_buffer.count_lost_calls(self._queue.queued_count, "the recorder stopped")
        try:
            if session := self._context.launched_session:
                self._row_writer.write_session_end(session, exit_code)
            self._write_buffer.flush()
        except Exception as error:
            _log_crash(error)
            self._has_final_flush_failed = True
        self._write_buffer.close()
        return self._context

    @property
    def has_lost_records(self) -> bool:
        """After `stop`: whether anything that should have been recorded is neither in the store nor in the spool."""
        return self._has_final_flush_failed or self._writer.has_lost_records

    def _enqueue_job(self, job: _Job) -> None:
        self._jobs.put(job)
        # The thread sets the flag before it empties the queue, so one of the two sides rejects this job.
        if self._has_stopped:
            self._reject_queued_jobs()

    def _run(self) -> None:
        try:
            try:
                run_with_restarts(self._work_until_stopped, "recorder")
            finally:
                self._has_stopped = True
                for job in self._current_jobs:
                    self._jobs.put(job)
                self._reject_queued_jobs()
        except BaseException as error:
            _log_crash(error)

    def _work_until_stopped(self) -> None:
        while not self._is_stopping:
            if not self._current_jobs:  # Otherwise they remain from before a restart.
                self._wait_for_jobs()
            if self._current_jobs or not self._is_stopping:
                self._worker.run_once(self._run_jobs if self._current_jobs else None)

    def _wait_for_jobs(self) -> None:
        # Set before the worker checks the queue, so that an exchange that opens in between wakes the thread.
        self._is_idle = not self._worker.is_flush_scheduled
        try:
            jobs = [self._jobs.get(timeout=self._worker.compute_timeout())]
        except Empty:
            return
        jobs += [self._jobs.get() for _ in range(self._jobs.qsize())]
        self._current_jobs += filter(None, jobs)

    def _run_jobs(self) -> None:
        while self._current_jobs:
            function, on_done = self._current_jobs[0]
            try:
                result = function(self._context)
            except Exception as error:
                on_done(None, error)
            else:
                on_done(result, None)
            self._current_jobs.popleft()

    def _reject_queued_jobs(self) -> None:
        with suppress(Empty):
            while True:
                if job := self._jobs.get_nowait():
                    _, on_done = job
                    on_done(None, RecorderStoppedError(_STOPPED_MESSAGE))


def _resolve_future[T](future: asyncio.Future[T] | Future[T], result: T, error: Exception | None) -> None:
    if future.done():  # It was cancelled.
        return
    if error is None:
        future.set_result(result)
    else:
        future.set_exception(error)


def _log_crash(error: BaseException) -> None:
    """Log to stderr even if the proxy's logs are redirected, as Python does for an unhandled exception."""
    with redirect_logs(STDERR_HANDLER):
        message = "The recorder stopped with %s, so calls are no longer recorded. Please report this."
        log_internal_error(logger, error, message, type(error).__name__)
