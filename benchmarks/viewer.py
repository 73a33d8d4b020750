"""Measures the viewer's load time, frame time and polling cost on a long session, in Chromium.

    python -m benchmarks.viewer [--calls 5000]

It requires the dev dependency group and `chromium` on PATH. Most of its run time goes to recording the sessions.
"""

import argparse
import json
import statistics
import tempfile
import time
from contextlib import closing

from playwright.sync_api import Browser

from agenttrace.storage.store import Store
from agenttrace.utils import jsonio
from agenttrace.web.api import ViewerApi
from tests.browser.harness import launch_chromium, serve_viewer
from tests.support.harness import RecorderHarness, build_completion, build_tool_call

_RUN_COUNT = 3

_WAIT_FOR_RENDER_SCRIPT = """() => new Promise((resolve) => {
  const isRendered = () => document.querySelector("[role=treeitem]") && document.querySelector(".step-head");
  const poll = () => requestAnimationFrame(isRendered() ? () => resolve(performance.now()) : poll);
  poll();
})"""
_MEASURE_FRAME_TIMES_SCRIPT = """async () => {
  const scroller = document.querySelector(".tree-scroller"), frameTimes = [];
  for (let previous = await new Promise(requestAnimationFrame); frameTimes.length < 300; ) {
    scroller.scrollTop += 120;
    const now = await new Promise(requestAnimationFrame);
    frameTimes.push(now - previous);
    previous = now;
  }
  return frameTimes;
}"""


class ConversationAgent:
    """Records one trace, and never truncates its history."""

    session_name = "one-conversation"

    def __init__(self, harness: RecorderHarness) -> None:
        self.harness = harness
        self.call_count = 0
        self._encoded_messages = [json.dumps({"role": "user", "content": "Read every file."})]

    def record_call(self) -> None:
        self.call_count += 1
        tool_call = build_tool_call("read_file", path=f"src/module_{self.call_count}.py")
        completion = build_completion(tool_call)
        body = f'{{"model": "gpt-4o-mini", "messages": [{",".join(self._encoded_messages)}]}}'
        self.harness.send_request(body.encode(), completion, session=self.session_name)
        result = {"role": "tool", "tool_call_id": tool_call["id"], "content": f"def function_{self.call_count}(): ..."}
        self._encoded_messages += [json.dumps(completion["choices"][0]["message"]), json.dumps(result)]


class BatchAgent(ConversationAgent):
    """Records each call as a separate trace."""

    session_name = "separate-traces"

    def record_call(self) -> None:
        self.call_count += 1
        chat = self.harness.start_chat(f"Classify ticket {self.call_count}.", session=self.session_name)
        chat.add_reply(f"Ticket {self.call_count} is a bug.")


class ViewerTab:
    """A signed-in page. It reports CPU time, which unlike wall-clock time is stable on a busy machine."""

    def __init__(self, browser: Browser, url: str) -> None:
        self.page = browser.new_page(viewport={"width": 1440, "height": 860})
        self.page.goto(url)
        self.page.wait_for_selector(".table-row")
        self._devtools = self.page.context.new_cdp_session(self.page)
        self._devtools.send("Performance.enable")

    def read_cpu_ms(self) -> float:
        metrics = self._devtools.send("Performance.getMetrics")["metrics"]
        return next(float(metric["value"]) for metric in metrics if metric["name"] == "ThreadTime") * 1000

    def measure_load(self, session_name: str) -> tuple[float, float]:
        """Return the wall-clock and CPU milliseconds from navigation until the tree and the first step are painted."""
        base_url = self.page.url.partition("#")[0]
        # The query string forces a full page load, which a change of the fragment alone does not.
        self.page.goto(f"{base_url}?reload#/sessions/{session_name}", wait_until="commit")
        return self.page.evaluate(_WAIT_FOR_RENDER_SCRIPT), self.read_cpu_ms()

    def measure_scrolling(self) -> tuple[list[float], float]:
        """Return the sorted frame times and the CPU time per frame, in milliseconds."""
        initial_cpu_ms = self.read_cpu_ms()
        frame_times = sorted(self.page.evaluate(_MEASURE_FRAME_TIMES_SCRIPT))
        return frame_times, (self.read_cpu_ms() - initial_cpu_ms) / len(frame_times)


def print_page_timings(browser: Browser, data_directory: str, session_name: str) -> None:
    load_times = []
    for run_index in range(_RUN_COUNT):
        with serve_viewer(data_directory) as url:  # A new server for each run, so that its outline cache is empty.
            tab = ViewerTab(browser, url)
            load_times.append(tab.measure_load(session_name))
            if run_index == _RUN_COUNT - 1:
                frame_times, frame_cpu_ms = tab.measure_scrolling()
            tab.page.close()
    load_ms, load_cpu_ms = map(statistics.median, zip(*load_times, strict=True))
    print(f"  load time: {load_ms:.0f} ms, {load_cpu_ms:.0f} ms of page CPU (medians of {_RUN_COUNT} runs)")
    median_ms = frame_times[len(frame_times) // 2]
    p95_ms = frame_times[len(frame_times) * 95 // 100]
    print(f"  frame time: median {median_ms:.1f} ms, p95 {p95_ms:.1f} ms, {frame_cpu_ms:.1f} ms of page CPU")


def print_api_timings(api: ViewerApi, agent: ConversationAgent) -> None:
    path = f"sessions/{agent.session_name}"

    def poll_session(label: str, version: str) -> str:
        start_time = time.thread_time()
        body = jsonio.dumps(api.get(path, {"version": version}))
        print(f"  {label}: {len(body):,} bytes before gzip, {(time.thread_time() - start_time) * 1000:.0f} ms of CPU")
        return str(json.loads(body)["version"])

    version = poll_session("first response", "")
    version = poll_session("poll with no changes", version)
    agent.record_call()
    agent.harness.flush()
    poll_session("poll after one new call", version)
    start_time = time.thread_time()
    api.get(f"{path}/steps/{agent.call_count}", {})
    print(f"  last step: {(time.thread_time() - start_time) * 1000:.0f} ms of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--calls", type=int, default=5000, help="the number of calls in each session")
    call_count = parser.parse_args().calls
    for agent_class in (ConversationAgent, BatchAgent):
        with tempfile.TemporaryDirectory() as data_directory, RecorderHarness(data_directory) as harness:
            agent = agent_class(harness)
            for _ in range(call_count):
                agent.record_call()
            harness.flush()
            print(f"{agent.session_name}, {call_count:,} calls")
            with closing(ViewerApi(harness.settings, Store(harness.settings))) as api:
                print_api_timings(api, agent)
            with launch_chromium() as browser:
                print_page_timings(browser, data_directory, agent.session_name)


if __name__ == "__main__":
    main()
