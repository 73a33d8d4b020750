"""The `show` command."""

import click
from msgspec.structs import asdict

from agenttrace.cli.options import json_option, pass_settings
from agenttrace.cli.output import print_json
from agenttrace.cli.step_view import print_step
from agenttrace.cli.tree_view import print_tree
from agenttrace.queries.filters import QueryFilters
from agenttrace.queries.lists import list_sessions
from agenttrace.queries.results import SessionSummary
from agenttrace.queries.steps import load_step_detail
from agenttrace.queries.stored_forms import StoredForms
from agenttrace.queries.tree import TreeNode, load_session_tree
from agenttrace.settings import Settings
from agenttrace.storage.store import Store


class _SessionWithTree(SessionSummary, kw_only=True):
    tree: list[TreeNode]


@click.command("show")
@click.argument("ref", default="last")
@click.option("--step", type=int, metavar="N", help="Print the model's exact input and output at this step.")
@json_option
@pass_settings
def show_session(settings: Settings, ref: str, step: int | None, as_json: bool) -> None:
    """Print the tree of a session's model and tool calls.

    REF is a session or trace id, a prefix of one, a session's name, or `last` (the default).
    """
    store = Store(settings)
    db = store.db
    session, trace = StoredForms(store, settings.privacy).resolve_ref(ref)
    if step is not None:
        detail = load_step_detail(db, session, step)
        if as_json:
            print_json([detail])
        else:
            print_step(detail)
        return
    (summary,) = list_sessions(db, QueryFilters(session_id=session.id))
    tree = load_session_tree(db, session.id, trace.id if trace else None)
    if as_json:
        print_json([_SessionWithTree(**asdict(summary), tree=tree)])
    else:
        print_tree(summary, tree)
