from unittest.mock import Mock

from hypothesis import given, settings
from hypothesis import strategies as st

from agenttrace.queries import activity
from agenttrace.utils.sequences import encode_slices
from tests.support.harness import build_tool_call


def decode_slices(entries, previous):
    items = []
    for entry in entries:
        items += previous[slice(*entry)] if isinstance(entry, list | tuple) else [entry]
    return items


@settings(derandomize=True, deadline=None, max_examples=60)
@given(*[st.lists(st.text("abc", min_size=1, max_size=2), max_size=8)] * 2)
def test_encode_slices_round_trips(new, old):
    assert decode_slices(encode_slices(new, old, lambda item: item[0]), old) == new


def test_outline_update_contains_only_changed_rows_and_reproduces_tree(harness, server, monkeypatch):
    monkeypatch.setattr(activity, "STEPS_PER_SEGMENT", 4)
    load_segment_rows = Mock(wraps=activity.load_segment_rows)
    monkeypatch.setattr(activity, "load_segment_rows", load_segment_rows)
    main_agent = harness.start_chat("Plan the trip.", session="trip")
    main_agent.add_reply(build_tool_call("task", prompt="Find a hotel in Lisbon for two."))
    subagent = harness.start_chat("Find a hotel in Lisbon for two.", system="You find hotels.", session="trip")
    for index in range(12):
        subagent.call_tool("search", f"hotel {index}", page=index)
    harness.flush()
    outline = server.get_json("sessions/trip")
    assert server.get_json(f"sessions/trip?version={outline['version']}") == {"version": outline["version"]}

    def apply_update():
        """Update `outline`, and return the kinds of the rows that were sent in full."""
        harness.flush()
        update = server.get_json(f"sessions/trip?version={outline['version']}")
        outline.update(version=update["version"], rows=decode_slices(update["rows"], outline["rows"]))
        return [entry["kind"] for entry in update["rows"] if isinstance(entry, dict)]

    subagent.add_reply("The Avenida.")
    assert apply_update() == ["trace", "tool", "model"]
    assert [call.args[2:] for call in load_segment_rows.call_args_list] == [(0, 3), (3, 3)]
    main_agent.add_tool_results("The Avenida.")  # This changes a tool span in the first segment.
    main_agent.add_reply("Booked.")
    assert apply_update() == ["trace", "tool", "model"]
    actual = [(row["id"], row.get("depth", 0), row["status"]) for row in outline["rows"]]
    assert actual == [(item["id"], item["depth"], item["status"]) for item in harness.get_tree("trip")]
    assert server.get_json("sessions/trip?version=unknown")["rows"] == outline["rows"]
