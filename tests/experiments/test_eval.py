"""The `eval` command."""

import shutil
from xml.etree import ElementTree

from tests.support.mock_provider import build_chat_responder, build_error_response


def respond_by_system_prompt(request):
    """Reply as in the recording, except under the system prompts "Break.", "Reword." and "Cancel."."""
    system = request.json["messages"][0]["content"]
    step = len(request.json["messages"]) // 2
    if system == "Break.":
        return build_error_response(400, "Broken \x00 <here>.")
    if step == 3:
        return build_chat_responder("Leave." if system == "Reword." else "Go.")(request)
    name = "weather" if step == 1 else "cancel" if system == "Cancel." else "book"
    return build_chat_responder(calls=[(name, {"city": "Oslo"})])(request)


def prepare_system_variants(workspace, *texts):
    workspace.provider.default_response = respond_by_system_prompt
    for text in texts:
        (workspace.directory / f"{text}txt").write_text(text)
    return [argument for text in texts for argument in ("--system", f"{text}txt")]


def test_eval_reports_verdict_for_each_variant(workspace):
    workspace.record_trip_session()
    variants = prepare_system_variants(workspace, "Same.", "Reword.", "Cancel.", "Break.")
    report = workspace.invoke_cli_json("eval", "trip", *variants, "--junit", "out/eval.xml", exit_code=1)
    verdicts = [(result["verdict"], result["steps_kept"]) for result in report["results"]]
    assert verdicts == [("passed", 3), ("failed", 2), ("failed", 1), ("error", 0)]
    assert report["variants"][0]["cost_usd"] > 0
    xml = ElementTree.parse(workspace.directory / "out/eval.xml").getroot()
    assert [xml.get(name) for name in ("tests", "failures", "errors")] == ["4", "2", "1"]
    assert "cancel" in xml.findall(".//failure")[1].text and "<here>" in xml.find(".//error").text


def test_eval_imports_cassette_when_store_is_missing(workspace):
    workspace.record_trip_session()
    assert workspace.invoke_cli("export", "trip", "-o", "trip.jsonl").exit_code == 0
    shutil.rmtree(workspace.directory / ".agenttrace")
    assert "trip.jsonl: No environment variable" in workspace.get_cli_error("eval", "trip.jsonl")
    arguments = (
        *prepare_system_variants(workspace, "Reword."),
        "--model",
        "a",
        "--model",
        "b",
        "--fail-on",
        "tools",
        "--key-env",
        "SOME_KEY",
    )
    result = workspace.invoke_cli("eval", "trip.jsonl", *arguments)
    assert result.exit_code == 0 and "Reword.txt + b" in result.stdout and "2/3" in result.stdout
    assert {body["model"] for body in workspace.request_bodies} == {"a", "b"}


def test_eval_makes_case_per_conversation_and_can_fail_on_findings(workspace):
    with workspace.create_harness() as harness:
        looping_chat = harness.start_chat("Pay.")
        for _ in range(6):
            looping_chat.call_tool("pay", "Error: declined")
        harness.start_chat("Hello?").add_reply("Hi.")
        harness.start_chat("Judge this.", "You grade essays.").add_reply("B")
    workspace.provider.default_response = lambda request: (
        build_chat_responder("Hi.") if b"Hello?" in request.body else build_chat_responder(calls=[("pay", {})])
    )(request)
    results = workspace.invoke_cli_json("eval", "last")["results"]
    assert [result["case"] for result in results] == ["last from step 1", "last from step 7"]
    results = workspace.invoke_cli_json("eval", "last", "--fail-on", "findings", exit_code=1)["results"]
    assert "tool_loop" in "".join(results[0]["failures"]) and results[1]["verdict"] == "passed"
