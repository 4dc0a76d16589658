"""What a campaign knows about one result, in the form in which it is stored.

The layout of these classes, of those in `scoring.tally`, and `scoring.grid` are all part of the
 store's schema: a change to any of them needs a new version and a migration.
"""

import zlib

import msgspec
import numpy as np

from lossprobe.catalog.signature import Interval
from lossprobe.scoring.tally import Cell, CellKey, Tally


class Packed(msgspec.Struct):
    entries: list[tuple[CellKey, Cell]] = []
    histogram: list[tuple[int, int]] = []
    mpmath_points: int = 0

    @classmethod
    def of(cls, tally: Tally) -> Packed:
        used = np.flatnonzero(tally.histogram)
        bins = zip(used.tolist(), tally.histogram.flat[used].tolist(), strict=True)
        return cls(list(tally.cells.items()), list(bins), tally.mpmath_points)

    def unpack(self) -> Tally:
        tally = Tally(dict(self.entries), mpmath_points=self.mpmath_points)
        for at, count in self.histogram:
            tally.histogram.flat[at] = count
        return tally


class State(msgspec.Struct):
    """Sweep tasks finish in order, so a count of them says which ranges are done."""

    sweep_tasks: int = 0
    swept_points: int = 0
    search_rounds: int = 0
    last_witness: int = 0
    seconds: float = 0.0
    seconds_at_last_gain: float = 0.0
    quarantine: tuple[Interval, ...] = ()
    failures: int = msgspec.field(default=0, name="deaths")
    complete: bool = True
    concluded: bool = True
    """Whether the stored result shows all that the tallies hold."""
    swept: Packed = msgspec.field(default_factory=Packed)
    searched: Packed = msgspec.field(default_factory=Packed)
    behaviour: str = ""
    """A digest of the candidate's outputs. Schema 1 had none."""

    def to_bytes(self) -> bytes:
        return zlib.compress(msgspec.msgpack.encode(self), 1)

    @classmethod
    def from_bytes(cls, blob: bytes) -> State:
        return msgspec.msgpack.decode(zlib.decompress(blob), type=cls)
