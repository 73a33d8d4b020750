"""The unit of atomicity on the write path."""

from dataclasses import dataclass, field

from agenttrace.storage.rows import Row

_ESTIMATED_ROW_BYTES = 400


@dataclass(slots=True)
class WriteUnit:
    """Rows and artifacts that are committed or dropped together, usually those of one call."""

    rows: list[Row]
    artifacts: dict[str, bytes] = field(default_factory=dict)
    """Uncompressed contents, by hash."""
    call_count: int = 0
    """The number of finished calls that are lost if this unit is dropped."""
    call_id: str | None = None
    depends_on: tuple[str, ...] = ()
    """The ids of the calls whose earlier units contain content that this unit refers to."""
    sequence_number: int = 0
    """The unit's position among all units of its writer, starting at 1."""

    @property
    def size_bytes(self) -> int:
        """An estimate of the memory that the unit occupies."""
        return sum(map(len, self.artifacts.values())) + _ESTIMATED_ROW_BYTES * len(self.rows)
