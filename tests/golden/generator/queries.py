"""Lists the commands and API requests whose outputs are captured."""

# One step of each kind of content, by session name.
STEPS = {
    "refund": (1, 2, 3),
    "dialects": (1, 2, 3, 4, 5, 8, 10, 11, 14, 20, 21),
    "masking": (1,),
    "errors": (1, 2, 3),
    "imported": (1,),
    "missed": (1,),
    "limited": (2,),
    "killed": (1,),
}
# Their `show` output is large, and adds nothing to that of `calls` and of similar sessions.
SESSIONS_WITHOUT_SHOW = ("dialects", "partly-pruned", "costs")
GROUPINGS = ("model", "agent", "user", "session", "key", "tool", "day", "hour")


def list_session_refs(project):
    return [
        row["ref"] for row in project.execute_sql("SELECT COALESCE(name, id) ref FROM sessions ORDER BY started_at")
    ]


def find_fork_id(project):
    return project.execute_sql("SELECT id FROM sessions WHERE source = 'fork'")[0]["id"]


def list_commands(project):
    commands = [
        "sessions",
        "sessions --status failed",
        "sessions --user di --agent courier",
        "sessions --key team-a --since 2000-01-01 --until 1d -n 2",
        "traces",
        "traces refund",
        "calls",
        "calls --status 429",
        "calls dialects --model gemini",
        *(f"show {ref}" for ref in list_session_refs(project) if ref not in SESSIONS_WITHOUT_SHOW),
        *(f"show {name} --step {step}" for name, steps in STEPS.items() for step in steps),
        "search kettle",
        "search 北京",
        "search ann@example.com refund",
        "why refund A17",
        "why refund ann@example.com",
        *(f"stats --by {grouping}" for grouping in GROUPINGS),
        "stats refund --by tool",
        "diff refund refund-replay",
        f"diff harbour {find_fork_id(project)} --exit-code",
        "diff harbour missed",
        "fork harbour --key-env OPENAI_API_KEY",
        "fork harbour --result 1 high --samples 2 --jobs 1 --key-env OPENAI_API_KEY",
        "eval harbour --system system.txt --key-env OPENAI_API_KEY",
        "audit",
        "audit --verify",
        "prune --dry-run --config maintenance.yaml",
        "prune --config maintenance.yaml",
        "prices show golden-chat",
        "reprice --dry-run",
        "reprice --config maintenance.yaml",
    ]
    return [f"agenttrace {command} --json" for command in commands]


def list_api_requests(project):
    """The order matters, because `POST sign-in` appends to the audit log."""
    sql = "SELECT c.id FROM calls c JOIN sessions s ON s.id = session_id WHERE s.name = ? AND step = ? ORDER BY attempt"
    call_ids = [project.execute_sql(sql, name, step)[0]["id"] for name, steps in STEPS.items() for step in steps]
    newest = project.execute_sql("SELECT started_at, id FROM sessions ORDER BY started_at DESC")[1]
    paths = [
        "sessions",
        "sessions?limit=2",
        f"sessions?limit=2&after={newest['started_at']!r}_{newest['id']}",
        "sessions?status=budget_exceeded&user=hal",
        *(f"sessions/{ref}" for ref in list_session_refs(project)),
        *(f"sessions/{name}/steps/{step}" for name, steps in STEPS.items() for step in steps),
        *(f"sessions/{name}/steps/1" for name in ("summarized", "deleted", "metadata")),
        *(f"sessions/{name}/growth" for name in ("refund", "dialects", "metadata")),
        *(f"calls/{call_id}" for call_id in call_ids),
        *(f"calls/{call_id}/context" for call_id in call_ids),
        "search?q=kettle",
        "search?q=harbour",
        "compare?a=refund&b=refund-replay",
        f"compare?a=harbour&b={find_fork_id(project)}",
        *(f"stats?by={grouping}&limit=3" for grouping in GROUPINGS),
        "audit",
        "audit?limit=2&before=5",
        "audit/verify",
        "store",
        "sessions/unknown",
        f"calls/{project.execute_sql(sql, 'deleted', 1)[0]['id']}",
        "sessions?after=invalid",
        "sign-in",
    ]
    return [*(f"GET {path}" for path in paths), "POST sign-in"]
