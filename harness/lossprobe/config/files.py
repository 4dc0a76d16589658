"""Reading and writing users' text files."""

import shutil
import stat
import tempfile
import uuid
from pathlib import Path

from lossprobe.errors import LossprobeError
from lossprobe_reports.formats import FORMATS, render
from lossprobe_reports.json import parse
from lossprobe_reports.model import Run
from lossprobe_reports.patch import Patch

_MOST_BYTES = 1 << 29


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise LossprobeError(f"{path} is over the limit of {_MOST_BYTES >> 20} MiB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise LossprobeError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise LossprobeError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def read_run(path: Path) -> Run:
    try:
        return parse(read_text(path))
    except ValueError as error:
        raise LossprobeError(f"{path} is not a lossprobe result: {error}") from None


def check_writable(path: Path) -> None:
    """Before a run, so that its results are not lost after it."""
    try:
        if path.is_dir():
            raise LossprobeError(f"cannot write {path}: it is a folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise LossprobeError(f"cannot write {path}: {error.strerror}") from error


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_bytes(path: Path, content: bytes) -> None:
    """Atomically: a reader sees the old file or the whole new one."""
    check_writable(path)
    target = path.resolve()
    partial = target.with_name(f".lossprobe-{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        raise LossprobeError(f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)


def write_patch(patch: Patch) -> None:
    """All of its files, or none."""
    if not patch.files:
        raise LossprobeError(
            "nothing was written: the patch is for an installed package or a notebook"
        )
    for name, (old, _) in patch.files.items():
        check_writable(Path(name))
        if not Path(name).is_file() or Path(name).read_bytes() != old:
            raise LossprobeError(f"nothing was written: {name} has changed since it was checked")
        if not Path(name).stat().st_mode & stat.S_IWUSR:
            raise LossprobeError(f"nothing was written: {name} is read-only")
    for name, (_, new) in patch.files.items():
        write_bytes(Path(name), new)


def check_report_path(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise LossprobeError(f"--out {path}: the extension must be one of {', '.join(FORMATS)}")
    check_writable(path)
    if (
        path.suffix.lower() == ".py"
        and path.exists()
        and "written by lossprobe" not in read_text(path)[:80]
    ):
        raise LossprobeError(
            f"--out {path} would replace a Python file that lossprobe did not write"
        )


def write_report(run: Run, path: Path) -> None:
    check_report_path(path)
    write_text(path, render(run, path.suffix))
