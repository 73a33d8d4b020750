"""Dummy API keys for a replay, which needs no key although SDKs fail to start without one.

Many agents select their provider by which key variables are set, so a replay sets the same ones as the recording.
"""

from collections.abc import Collection, Mapping

from agenttrace.proxy.launch.variables import PROVIDER_ENVIRONMENTS
from agenttrace.proxy.providers import BUILT_IN_PROVIDERS
from agenttrace.proxy.routing import Router

_KEY_NAMES_KEY = "keys"
"""A key in a session's stored routes."""
_DUMMY_API_KEY = "agenttrace-replay"
_COMMON_KEY_VARIABLES = [
    provider.key_variable for provider in BUILT_IN_PROVIDERS.values() if provider.is_common and provider.key_variable
]
_ALTERNATE_KEY_VARIABLES = {
    provider.key_variable: provider.alternate_key_variable
    for provider in BUILT_IN_PROVIDERS.values()
    if provider.key_variable and provider.alternate_key_variable
}
_ALL_KEY_VARIABLES = {
    *(provider.key_variable for provider in BUILT_IN_PROVIDERS.values() if provider.key_variable),
    *(group.explicit_key_variable for group in PROVIDER_ENVIRONMENTS if group.explicit_key_variable),
    *_ALTERNATE_KEY_VARIABLES.values(),
}


def record_key_names(stored_routes: dict[str, str], environ: Mapping[str, str]) -> None:
    """Add to `stored_routes` the names, but never the values, of the key variables that are set in `environ`."""
    stored_routes[_KEY_NAMES_KEY] = " ".join(sorted(name for name in _ALL_KEY_VARIABLES if environ.get(name)))


def build_dummy_keys(
    recorded_routes: Mapping[str, str],
    router: Router,
    environ: Mapping[str, str],
    allowed_names: Collection[str] | None = None,
) -> dict[str, str]:
    """Return a dummy value for each key variable that the recording is likely to have had and `environ` lacks.

    If `allowed_names` is not None, other variables are omitted.
    """
    recorded_names = _ALL_KEY_VARIABLES.intersection(recorded_routes.get(_KEY_NAMES_KEY, "").split())
    # A recorded upstream's key may have come from a file that no longer exists.
    inferred_names = {
        provider.key_variable
        for name, provider in BUILT_IN_PROVIDERS.items()
        if provider.key_variable and router.is_recorded_upstream(name)
    }
    if not recorded_names:
        inferred_names.update(_COMMON_KEY_VARIABLES)
        for group in PROVIDER_ENVIRONMENTS:
            if group.explicit_key_variable and group.url_suffixes.keys() & recorded_routes:
                inferred_names.add(group.explicit_key_variable)
    names = recorded_names | {
        name for name in inferred_names if _ALTERNATE_KEY_VARIABLES.get(name) not in recorded_names
    }
    if allowed_names is not None:
        names &= set(allowed_names)
    return {
        name: _DUMMY_API_KEY
        for name in names
        if not (environ.get(name) or environ.get(_ALTERNATE_KEY_VARIABLES.get(name, name)))
    }
