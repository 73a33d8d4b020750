"""Handles masked values, restore plans and headers when a cassette is exported or imported."""

import hashlib
from bisect import bisect_left
from itertools import accumulate

from agenttrace.domain.exchange import UPSTREAM_URL_PREFIX, URL_HEADERS
from agenttrace.privacy import PLACEHOLDER_PATTERN, KnownSecrets, Masker, MaskResult, RestorePlan, restore_values
from agenttrace.replay.cassette.format import CassetteFormatError
from agenttrace.settings import Settings


def create_team_masker(settings: Settings, key_id: str) -> Masker | None:
    """Return a masker that seals and unseals with `replay.cassette_key`, or None if that is not set."""
    if not (secret := settings.replay.cassette_key):
        return None
    return Masker(hashlib.scrypt(secret.encode(), salt=key_id.encode(), n=2**14, r=8, p=1, dklen=32), settings.privacy)


def filter_portable_headers(headers: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Return `headers` without empty values and URLs outside the proxy, to which a client would send its key."""
    return [
        (name, value)
        for name, value in headers
        if value and (name.lower() not in URL_HEADERS or value.startswith(UPSTREAM_URL_PREFIX))
    ]


def find_required_placeholders(body: bytes, restore_plan: RestorePlan | None) -> list[str]:
    """Return the placeholders in `body` whose values must be known to replay it."""
    matches = [PLACEHOLDER_PATTERN.match(body, entry["at"][0]) for entry in restore_plan or () if "own" not in entry]
    return [match[0].decode() for match in matches if match]


def sanitize_restore_plan(body: bytes, restore_plan: RestorePlan | None, status: int) -> RestorePlan | None:
    """Return a safe version of an untrusted plan, or raise `CassetteFormatError` if it does not apply to `body`."""
    if not restore_plan:
        return None
    if status < 400:
        # `own` inserts the client's credential, so a cassette could use it to leak an API key into a tool call.
        restore_plan = [{name: value for name, value in entry.items() if name != "own"} for entry in restore_plan]
    dummy_values = {match[0].decode(): "x" for match in PLACEHOLDER_PATTERN.finditer(body)}
    try:
        restore_values(body, restore_plan, dummy_values, KnownSecrets())
    except Exception:  # The plan is arbitrary JSON, so any exception is possible.
        raise CassetteFormatError("the `recipe` of this call does not match its reply") from None
    return restore_plan


def merge_restore_plans(restore_plan: RestorePlan | None, remasked: MaskResult) -> RestorePlan | None:
    """Return one plan for a body that was masked twice. `restore_plan` has the offsets before the second masking."""
    if not (restore_plan and remasked.restore_plan):
        return restore_plan or remasked.restore_plan
    size_changes: list[tuple[int, int]] = []  # The offset in `remasked.data` and the growth of each replacement.
    for entry in remasked.restore_plan:
        if "bare" in entry:
            raise CassetteFormatError("this call's logprobs contain a value that this store's settings would mask")
        growth = len(remasked.data) - len(restore_values(remasked.data, [entry], remasked.values, KnownSecrets()))
        # For a value that spans stream deltas, the placeholder replaces the first part and the others are removed.
        removed_sizes = entry.get("sizes", [0])[1:]
        size_changes += zip(entry["at"], [growth + sum(removed_sizes), *(-size for size in removed_sizes)], strict=True)
    size_changes.sort()
    shifts = list(accumulate((change for _, change in size_changes), initial=0))
    original_offsets = [offset - shift for (offset, _), shift in zip(size_changes, shifts, strict=False)]
    shifted_plan = [
        entry | {"at": [offset + shifts[bisect_left(original_offsets, offset)] for offset in entry["at"]]}
        for entry in restore_plan
    ]
    return shifted_plan + remasked.restore_plan
