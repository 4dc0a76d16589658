"""Users' files on another machine: where they lie there, and what to call them in a report."""

import json
import os
from pathlib import Path
from typing import NamedTuple

VARIABLE = "LOSSPROBE_SHIPPED"


class Parcel(NamedTuple):
    where: str
    """The path as the user wrote it."""
    root: str
    """What the user would call the folder that `contents` are relative to."""
    main: str
    contents: dict[str, bytes]


def unpack(parcels: list[Parcel], folder: Path) -> dict[str, str]:
    """Returns the environment that tells a worker process about them."""
    for number, parcel in enumerate(parcels):
        for name, content in parcel.contents.items():
            (folder / str(number) / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / str(number) / name).write_bytes(content)
    places = [
        (parcel.where, parcel.root, parcel.main, str(folder.resolve() / str(number)))
        for number, parcel in enumerate(parcels)
    ]
    return {VARIABLE: json.dumps(places)}


def _places() -> list[list[str]]:
    places: list[list[str]] = json.loads(os.environ.get(VARIABLE, "[]"))
    return places


def located(where: str) -> Path:
    """The file that the user means by a path."""
    return next(
        (Path(copy, main) for given, _, main, copy in _places() if given == where),
        Path(where).resolve(),
    )


def relative(file: str | Path) -> str:
    """The path from the user's working folder, or the absolute one if that is shorter."""
    for _, root, _, copy in _places():
        if Path(file).is_relative_to(copy):
            return os.path.normpath(root / Path(file).relative_to(copy))
    return min(str(file), os.path.relpath(file), key=len)


def shown(file: str) -> str:
    """As `relative`, but an installed file is named from its package on."""
    ours = Path(__file__).parent.parent
    if Path(file).is_relative_to(ours):
        return str(Path(file).relative_to(ours.parent))
    return relative(file).rpartition("site-packages/")[2]
