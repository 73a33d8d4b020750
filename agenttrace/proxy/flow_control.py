"""Limits the total size of the large request bodies that are in memory at the same time."""

import asyncio

LARGE_BODY_BYTES = 8 * 1024 * 1024
MAX_RESERVED_BYTES = 256 * 1024 * 1024


class MemoryBudget:
    def __init__(self) -> None:
        self._reserved_bytes: dict[object, int] = {}
        self._released = asyncio.Event()

    async def wait_for_capacity(self, owner: object) -> None:
        """Wait until less than `MAX_RESERVED_BYTES` is reserved.

        Return immediately if `owner` already has a reservation, to avoid deadlock.
        """
        while owner not in self._reserved_bytes and sum(self._reserved_bytes.values()) >= MAX_RESERVED_BYTES:
            self._released.clear()
            await self._released.wait()

    def reserve_bytes(self, owner: object, byte_count: int) -> None:
        """Set the reservation of `owner`. A body of up to `LARGE_BODY_BYTES` is not counted."""
        if byte_count > LARGE_BODY_BYTES:
            self._reserved_bytes[owner] = byte_count

    def release_bytes(self, owner: object) -> None:
        if self._reserved_bytes.pop(owner, None):
            self._released.set()
