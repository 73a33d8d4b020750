"""Registration and lazy loading of detectors."""

import subprocess
import sys

from agenttrace.enums import TraceVerdict
from agenttrace.findings.base import Finding, ResponseDetector
from agenttrace.findings.registry import DETECTORS
from agenttrace.settings.findings import FINDING_KINDS
from tests.support.harness import RecorderHarness


class ApologyDetector(ResponseDetector):
    kind = "apology"
    verdict = TraceVerdict.DEGRADED

    def detect(self, call):
        if "Sorry" in call.result.reply.message.text:
            return Finding(call.trace.id, "The model apologized at {steps}.", [call.step], {})
        return None


def test_settings_list_exactly_the_registered_kinds():
    assert sorted(detector.kind for detector in DETECTORS) == sorted(FINDING_KINDS)


def test_registered_detector_runs_and_reports_each_cause_once(tmp_path, monkeypatch):
    monkeypatch.setattr("agenttrace.recording.detection.DETECTORS", (*DETECTORS, ApologyDetector))
    with RecorderHarness(tmp_path) as harness:
        chat = harness.start_chat("Hello")
        chat.add_reply("Sorry.")
        chat.add_user_message("Why?")
        chat.add_reply("Sorry again.")
    (trace,) = harness.list_traces()
    assert trace["status"] == "degraded"
    assert [(finding["kind"], finding["message"]) for finding in trace["findings"]] == [
        ("apology", "The model apologized at step 1.")
    ]


def test_engine_startup_does_not_import_detectors_replay_or_limits(tmp_path):
    program = """
import sys
from agenttrace.proxy.engine import ProxyEngine
from agenttrace.recording import worker
from agenttrace.recording.run_info import RunInfo
from agenttrace.settings import Settings
worker.RecorderWorker.run_once = lambda *arguments: None
ProxyEngine(Settings(data="data"), RunInfo()).close()
deferred = ("findings.detectors", "replay.matching", "limits")
print([name for name in sys.modules if name.removeprefix("agenttrace.").startswith(deferred)])
"""
    process = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert process.stdout == "[]\n", process.stderr
