"""A bounded cache for detector state that spans several traces."""

from collections import OrderedDict


class RecentCache[V]:
    """Retains the `max_size` most recently written entries. Reading an entry does not delay its eviction.

    This runs several times per call, and `cachetools.FIFOCache` takes more than twice as long.
    """

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._values: OrderedDict[object, V] = OrderedDict()

    def get(self, key: object) -> V | None:
        return self._values.get(key)

    def put(self, key: object, value: V) -> V:
        """Store `value` as the most recent entry, and return it."""
        self._values[key] = value
        self._values.move_to_end(key)
        if len(self._values) > self._max_size:
            self._values.popitem(last=False)
        return value
