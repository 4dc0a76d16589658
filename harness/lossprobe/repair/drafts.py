"""The patches that the rules offer for one candidate, for any choice among their sites."""

import contextlib
import difflib
import importlib.util
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from lossprobe.loading.overlay import Overlay
from lossprobe.repair import forms
from lossprobe.repair.files import SourceFile
from lossprobe.repair.observe import Observation
from lossprobe.repair.patching import first_line, lifted, patched
from lossprobe.repair.rewriting import OFF, Change, Rewriter, Site

WIDEN = Site("", 0, 0, "float32")
"""The site of computing in float32 at the least."""
_WIDENED = "16-bit inputs are now computed in float32, and the result is rounded back."


@dataclass(frozen=True)
class Draft:
    overlay: Overlay
    changes: Mapping[Site, Change]

    @property
    def notes(self) -> list[str]:
        return sorted({note for change in self.changes.values() for note in change.notes})

    @property
    def removes_guard(self) -> bool:
        return any(change.removes_guard for change in self.changes.values())


class Drafts:
    def __init__(self, observation: Observation, library: str, kinds: Collection[str]) -> None:
        """`kinds` are those of the findings to mend."""
        self.observation, self._library, self._kinds = observation, library, kinds
        self._files = {}
        for path, seen in observation.files.items():
            with contextlib.suppress(SyntaxError):  # a notebook's cell with magics
                file = SourceFile(path, seen.content)
                self._files[file] = lifted(file, seen.facts)

    def changes(self, levels: Mapping[Site, int]) -> Mapping[Site, Change]:
        rewriter = Rewriter(levels, self._kinds)
        for lifter in (it for functions in self._files.values() for it in functions):
            for _, term in lifter.expressions:
                rewriter(term)
        return rewriter.changes

    def draft(self, levels: Mapping[Site, int]) -> Draft:
        """Raises `Unprintable`."""
        rewriter, overlay, entry = Rewriter(levels, self._kinds), [], self.observation.entry
        widens = levels.get(WIDEN) != OFF and self._library in forms.WIDENINGS
        for file, functions in self._files.items():
            widened = {
                lifter.function: self.observation.floats
                for lifter in functions
                if widens and self.observation.floats
                if entry == (file.path, first_line(lifter.function))
            }
            if widened:
                rewriter.changes[WIDEN] = Change(set(), {_WIDENED})
            content = patched(file, functions, self._library, rewriter, widened)
            if content != self.observation.files[file.path].content:
                overlay.append((file.path, content))
        return Draft((*overlay,), rewriter.changes)

    def diff(self, draft: Draft) -> str:
        """In the form that `git apply` and `patch -p1` read."""
        lines: list[str] = []
        for path, content in draft.overlay:
            seen = self.observation.files[path]
            old, new = (
                importlib.util.decode_source(text).removesuffix("\n").split("\n")
                for text in (seen.content, content)
            )
            lines += difflib.unified_diff(old, new, f"a/{seen.name}", f"b/{seen.name}", lineterm="")
        return "".join(f"{line}\n" for line in lines)
