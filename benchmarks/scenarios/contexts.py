"""Scenarios for `context_truncated`, `context_near_limit`, `reply_cut_off` and `cache_break`."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.scenarios.scenario import ScenarioClient, Script, add_scenario
from tests.support.harness import ChatSimulator, build_tool_call

type Message = dict[str, Any]
type HistoryChange = Callable[[list[Message]], None]
type ChatChange = Callable[[ChatSimulator], None]

LONG_REPORT = " ".join(f"Row {n} of the ledger balances." for n in range(80))
SYSTEM_PROMPT = "You are a travel agent. Never book a flight without asking first. " * 8
SUMMARY_REQUEST = "Summarise the first day."


def add_truncation_scenario(
    should_fire: bool,
    name: str,
    change: HistoryChange,
    question: str = "I am allergic to nuts. Plan my meals for the trip.",
    follow_up: str | None = None,
) -> None:
    """Register a conversation whose history is edited by `change` before the last request.

    The history is the system prompt, `question`, and three pairs of a tool call and its result. With `follow_up`, it
    ends with an answer and that user message.
    """

    def run_script(client: ScenarioClient) -> None:
        chat = client.start_chat(question, SYSTEM_PROMPT)
        for day in range(3):
            chat.call_tool("read_menu", f"Day {day}. {LONG_REPORT}", day=day)
        if follow_up:
            chat.add_reply("Here is the plan for all three days.")
            chat.add_user_message(follow_up)
        change(chat.messages)
        chat.add_reply("Here you are.")

    add_scenario("context_truncated", should_fire, name, run_script)


def replace_messages(start: int, end: int, *messages: Message) -> HistoryChange:
    def apply_change(history: list[Message]) -> None:
        history[start:end] = messages

    return apply_change


def edit_content(index: int, transform: Callable[[str], object]) -> HistoryChange:
    def apply_change(history: list[Message]) -> None:
        history[index] = history[index] | {"content": transform(history[index]["content"])}

    return apply_change


def combine_changes(*changes: HistoryChange) -> HistoryChange:
    def apply_changes(history: list[Message]) -> None:
        for change in changes:
            change(history)

    return apply_changes


def build_message(role: str, text: str) -> Message:
    return {"role": role, "content": text}


add_positive = partial(add_truncation_scenario, True)
add_negative = partial(add_truncation_scenario, False)
add_positive("the question is dropped", replace_messages(1, 2))
add_positive("the oldest call is dropped", replace_messages(2, 4))
add_positive("a window of the last four", replace_messages(1, 4))
add_positive("the system prompt is dropped", replace_messages(0, 1))
add_positive("the system prompt is cut", edit_content(0, lambda text: text[:100]))
add_positive("a result is cut", edit_content(3, lambda text: text[:200]))
add_positive("a result is cut and marked", edit_content(3, lambda text: text[:300] + "... [truncated]"))
add_positive("a result loses its middle", edit_content(5, lambda text: text[:200] + " … " + text[-200:]))
add_positive("a result loses its start", edit_content(3, lambda text: text[-300:]))
add_positive("a long question is cut", edit_content(1, lambda text: text[:120]), question=f"Check this: {LONG_REPORT}")
add_positive("the first turn goes as a summary is asked for", replace_messages(1, 4), follow_up=SUMMARY_REQUEST)
add_positive(
    "最早的要求被丢掉", replace_messages(1, 2), question="我对花生过敏，请安排三天的菜单。", follow_up="第一天吃什么？"
)
add_positive(
    "长问题被截断",
    edit_content(1, lambda text: text[:50]),
    question="请核对以下账目：" + "第一季度收入与支出相符。" * 40,
)
add_negative("nothing changes", replace_messages(0, 0))
add_negative(
    "compacted into a user message",
    replace_messages(1, 6, build_message("user", "Summary of the conversation so far: nut allergy, two menus read.")),
)
add_negative(
    "compacted into a system message",
    replace_messages(1, 6, build_message("system", "Previous conversation summary: nut allergy.")),
)
add_negative(
    "compacted into the system prompt",
    combine_changes(replace_messages(1, 6), edit_content(0, lambda text: text + "\n\n<summary>Nut allergy.</summary>")),
)
add_negative(
    "compacted by a coding agent",
    replace_messages(
        1,
        6,
        build_message("user", "This session is being continued from a previous conversation that ran out of context."),
    ),
)
add_negative("压缩成摘要", replace_messages(1, 6, build_message("user", "以下是之前对话的摘要：用户对花生过敏。")))
add_negative("an old result is cleared", edit_content(3, lambda text: "[Old tool result content cleared]"))
add_negative("the date in the system prompt", edit_content(0, lambda text: text + " Today is Tuesday."))
add_negative("other instructions", edit_content(0, lambda text: "You are the billing agent."))
add_negative("white space is trimmed", edit_content(1, str.strip), question="Plan my meals." + " " * 90)
add_negative("a message becomes a list of parts", edit_content(1, lambda text: [{"type": "text", "text": text}]))
add_negative("a finished turn keeps only its answer", replace_messages(2, 8), follow_up=SUMMARY_REQUEST)


def build_transient_context_script(initial_texts: list[str], replacement_texts: list[str]) -> Script:
    """Return a script that replaces its initial user messages after the first tool call."""

    def run_script(client: ScenarioClient) -> None:
        chat = client.start_chat(initial_texts[0])
        for text in initial_texts[1:]:
            chat.add_user_message(text)
        chat.add_reply(build_tool_call("look", at="it"))
        chat.add_tool_results("seen")
        chat.messages[1 : 1 + len(initial_texts)] = [build_message("user", text) for text in replacement_texts]
        chat.add_reply("Done.")

    return run_script


for name, initial_texts, replacement_texts in [
    ("sources go once they are used", [f"Context:\n{LONG_REPORT}\n\nQuestion: does it balance?"], ["does it balance?"]),
    ("sources after the question go", [f"Does it balance?\n\nSources:\n{LONG_REPORT}"], ["Does it balance?"]),
    ("a reminder for one call", ["Fix it.", "<system-reminder>Plan mode is on.</system-reminder>"], ["Fix it."]),
    ("the state of a page", ["Buy a lamp.", f"Current page: {LONG_REPORT}"], ["Buy a lamp."]),
]:
    add_scenario("context_truncated", False, name, build_transient_context_script(initial_texts, replacement_texts))


def add_single_call_scenario(
    kind: str,
    should_fire: bool,
    name: str,
    *parts: str | dict[str, Any],
    input_tokens: int = 100,
    finish: str | None = None,
    **options: object,
) -> None:
    def run_script(client: ScenarioClient) -> None:
        usage = {"prompt_tokens": input_tokens, "completion_tokens": 10}
        client.start_chat("Go.", options=options).add_reply(*parts, finish=finish, usage=usage)

    add_scenario(kind, should_fire, name, run_script)


add_near_limit_scenario = partial(add_single_call_scenario, "context_near_limit")
add_cut_off_scenario = partial(add_single_call_scenario, "reply_cut_off")
add_near_limit_scenario(True, "nine tenths of the window", "Yes.", input_tokens=116_000)
add_near_limit_scenario(True, "all but a little", build_tool_call("look"), input_tokens=127_500)
add_near_limit_scenario(True, "a small window", "Yes.", input_tokens=7_900, model="gpt-4")
add_near_limit_scenario(False, "half of the window", "Yes.", input_tokens=64_000)
add_near_limit_scenario(False, "the same prompt in a large window", "Yes.", input_tokens=127_000, model="gpt-4.1")
add_near_limit_scenario(False, "a model that is not listed", "Yes.", input_tokens=127_000, model="house-7b")
add_near_limit_scenario(False, "more than the listed window", "Yes.", input_tokens=400_000)
add_cut_off_scenario(True, "in mid sentence", "The three causes are, first", finish="length", max_tokens=200)
add_cut_off_scenario(
    True, "within a tool call", build_tool_call("write_file", path="a"), finish="length", max_tokens=4096
)
add_cut_off_scenario(True, "all spent on reasoning", finish="length", max_completion_tokens=1000)
add_cut_off_scenario(True, "说到一半", "主要原因有三个，第一", finish="length")
add_cut_off_scenario(False, "a whole reply under a limit", "Yes.", max_tokens=200)
add_cut_off_scenario(False, "a one-token probe", "Hi", finish="length", max_tokens=1)
add_cut_off_scenario(False, "stopped by a filter", "I", finish="content_filter")


def add_cache_scenario(
    should_fire: bool,
    name: str,
    change: ChatChange,
    cached_token_counts: tuple[int, ...] = (4000, 0),
    idle_seconds: float = 0,
) -> None:
    """Register a conversation in which `change` and a pause of `idle_seconds` precede the last request.

    `cached_token_counts` has the cache reads of each call after the first.
    """

    def run_script(client: ScenarioClient) -> None:
        tools = [{"type": "function", "function": {"name": "look"}}]
        chat = client.start_chat("Plan it.", SYSTEM_PROMPT, {"tools": tools})
        chat.request_options["started_at"] = time.time() - idle_seconds
        for step, cached_tokens in enumerate((0, *cached_token_counts)):
            if step == len(cached_token_counts):
                change(chat)
                del chat.request_options["started_at"]
            usage = {"prompt_tokens": 4200 + 100 * step, "prompt_tokens_details": {"cached_tokens": cached_tokens}}
            chat.add_reply(build_tool_call("look", step=step), usage=usage | {"completion_tokens": 10})
            chat.add_tool_results(f"{step}: {LONG_REPORT}")

    add_scenario("cache_break", should_fire, name, run_script)


def change_history(change: HistoryChange) -> ChatChange:
    return lambda chat: change(chat.messages)


def change_options(**values: object) -> ChatChange:
    return lambda chat: chat.options.update(values)


ADD_TIMESTAMP = change_history(edit_content(0, lambda text: f"It is 10:41. {text}"))
add_cache_scenario(True, "a clock in the system prompt", ADD_TIMESTAMP)
add_cache_scenario(True, "系统提示里加了时间", change_history(edit_content(0, lambda text: f"现在是十点。{text}")))
add_cache_scenario(
    True,
    "a tool is added",
    change_options(tools=[{"type": "function", "function": {"name": n}} for n in ("book", "look")]),
)
add_cache_scenario(True, "another model", change_options(model="gpt-4o"))
add_cache_scenario(
    True,
    "an early result is edited",
    change_history(edit_content(3, lambda text: text[:50])),
    cached_token_counts=(4000, 1024),
)
add_cache_scenario(True, "the window slides", change_history(replace_messages(1, 2)))
add_cache_scenario(True, "another cache key", change_options(prompt_cache_key="b"))
add_cache_scenario(True, "a long pause", change_options(), idle_seconds=900)
add_cache_scenario(False, "it goes on hitting", change_options(), cached_token_counts=(4000, 4200))
add_cache_scenario(False, "it never hit", ADD_TIMESTAMP, cached_token_counts=(0, 0))
add_cache_scenario(False, "a change that the cache survives", ADD_TIMESTAMP, cached_token_counts=(4000, 3900))
add_cache_scenario(False, "the provider's own miss", change_options())
add_cache_scenario(False, "a small cache", ADD_TIMESTAMP, cached_token_counts=(512, 0))
add_cache_scenario(
    False,
    "after compaction",
    change_history(replace_messages(1, 4, build_message("user", "Summary of the conversation so far: a plan."))),
)
add_cache_scenario(
    False, "a pause that the cache survives", change_options(), cached_token_counts=(4000, 4100), idle_seconds=900
)
