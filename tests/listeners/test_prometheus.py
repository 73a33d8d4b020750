"""The Prometheus metrics, parsed from the text exposition format."""

import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from agenttrace.listeners.prometheus import MAX_LABEL_VALUES, PrometheusMetrics
from tests.support.harness import RecorderHarness
from tests.support.mock_provider import MockProvider, build_error_response
from tests.support.workspace import TRANSPORTS, Workspace, build_chat_request


def parse_samples(exposition):
    return [sample for family in text_string_to_metric_families(exposition.decode()) for sample in family.samples]


def sum_samples(exposition, name, **labels):
    values = [
        sample.value
        for sample in parse_samples(exposition)
        if sample.name == f"agenttrace_{name}" and labels.items() <= sample.labels.items()
    ]
    assert values, name
    return sum(values)


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_metrics_endpoint_includes_latest_calls(tmp_path, transport):
    with MockProvider() as provider, Workspace(tmp_path, provider).run_proxy(transport) as proxy:
        provider.enqueue_responses(build_error_response(500))
        for _ in range(2):
            proxy.post("/v1/chat/completions", build_chat_request(stream=True))
        exposition = proxy.send_request("/_agenttrace/metrics").body
        if transport == "relay":
            token = re.search(r"The viewer: \S+token=(\S+)", proxy.log)[1]
            assert proxy.send_request("/_agenttrace/api/sessions").status == 401
            headers = {"authorization": f"Bearer {token}"}
            assert proxy.send_request("/_agenttrace/api/sessions", headers=headers).status == 200
    assert sum_samples(exposition, "calls_total", outcome="ok", model="gpt-4o-mini") == 1
    assert sum_samples(exposition, "calls_total", outcome="error", model="gpt-4o-mini") == 1
    assert sum_samples(exposition, "tokens_total", kind="input", model="gpt-4o-mini") == 12
    assert sum_samples(exposition, "retries_total") == 1
    assert sum_samples(exposition, "cost_usd_total") == pytest.approx(4.8e-6)
    assert sum_samples(exposition, "call_duration_seconds_count") == 2
    assert sum_samples(exposition, "time_to_first_token_seconds_count") == 1
    assert sum_samples(exposition, "records_lost_total") == 0
    assert sum_samples(exposition, "recording_ok") == 1


def test_metrics_count_tool_errors_and_findings_and_bound_label_values(tmp_path):
    metrics = PrometheusMetrics()
    with RecorderHarness(tmp_path, listeners=[metrics]) as harness:
        chat = harness.start_chat("Refund it")
        chat.call_tool("refund", "Error: ConnectionError('down')")
        chat.add_reply("Done! It has been refunded.")
        for index in range(2 * MAX_LABEL_VALUES):
            harness.start_chat(f"Question {index}", options={"model": f'model "{index}"\n'}).add_reply("Hello")
    exposition = metrics.render(harness.engine.get_health())
    assert sum_samples(exposition, "tool_errors_total", tool="refund") == 1
    assert sum_samples(exposition, "findings_total", kind="hidden_tool_error") == 1
    assert (
        len({sample.labels["model"] for sample in parse_samples(exposition) if sample.labels}) == MAX_LABEL_VALUES + 1
    )
    assert sum_samples(exposition, "calls_total") == 2 + 2 * MAX_LABEL_VALUES
