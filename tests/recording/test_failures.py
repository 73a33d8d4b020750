"""Unexpected exceptions on the recorder and writer threads, and the first write."""

import pytest

from agenttrace.recording.pipeline import Pipeline
from agenttrace.recording.run_info import RunInfo
from agenttrace.recording.write_buffer import WriteBuffer
from agenttrace.storage.writing.batch_writer import BatchWriter
from agenttrace.storage.writing.writer import StoreWriter
from tests.support.harness import RecorderHarness
from tests.support.workspace import wait_until


@pytest.mark.parametrize(
    ("owner", "method_name", "lost_count"),
    [
        (WriteBuffer, "refresh", 0),
        (StoreWriter, "enqueue_batch", 0),
        (BatchWriter, "write", 0),
        (Pipeline, "process_batch", 1),
    ],
)
def test_recording_continues_after_one_exception(tmp_path, monkeypatch, owner, method_name, lost_count):
    original_method = getattr(owner, method_name)

    def fail_once(*_):
        monkeypatch.setattr(owner, method_name, original_method)
        raise RuntimeError

    with RecorderHarness(tmp_path, RunInfo()) as harness:
        monkeypatch.setattr(owner, method_name, fail_once)
        harness.start_chat("First").add_reply("Done.")
        wait_until(lambda: getattr(owner, method_name) is original_method)
        harness.start_chat("Second").add_reply("Done.")
        assert len(harness.list_calls()) == 2 - lost_count
        assert harness.engine.get_health()["ok"]
    assert (harness.run_summary.lost_count, harness.run_summary.failed) == (lost_count, bool(lost_count))


def test_first_request_is_forwarded_only_after_preloading(tmp_path, monkeypatch):
    preloaded_pipelines = []
    monkeypatch.setattr(Pipeline, "preload", lambda pipeline: preloaded_pipelines.append(pipeline))
    with RecorderHarness(tmp_path, RunInfo()) as harness:
        harness.start_request({})
        assert len(preloaded_pipelines) == 1
