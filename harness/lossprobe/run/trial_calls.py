"""Whole calls that may well fail, made to learn how a loss wants to be called."""

import math
import re
import sys
from dataclasses import replace

import numpy as np

from lossprobe.backends import FRAMEWORKS, adapter_for
from lossprobe.calling import registry
from lossprobe.calling.caller import BadOutput, Raised, Unavailable, load
from lossprobe.calling.convention import Candidate, Convention
from lossprobe.calling.whole import WholeCaller
from lossprobe.catalog.signature import Signature
from lossprobe.inputs.tensors import Generator, Sizes
from lossprobe.scoring.example import Block
from lossprobe.scoring.floats import Array
from lossprobe.workers.guard import guard
from lossprobe_references.formats import Format

_SLIPS = ("NameError", "UnboundLocalError", "ImportError", "ModuleNotFoundError")


class TrialCalls:
    def __init__(
        self, candidate: Candidate, timeout: float, format: Format, library: str | None
    ) -> None:
        """`library` is that of the example."""
        self.candidate, self.format, self._timeout = candidate, format, timeout
        self._library = candidate.hints.library or library
        self.foreign: set[str] = set()
        """The libraries for whose arrays it answered in another's."""
        self.failures: list[str] = []

    def caller(self, convention: Convention, quantity: str = "value") -> WholeCaller:
        loaded = load(self.candidate, None)
        return WholeCaller(loaded, self.candidate, convention, self.format, self._timeout, quantity)

    def output(self, convention: Convention, block: Block, quantity: str = "value") -> Array | None:
        """None if it raises, or answers in another library's arrays."""
        guard.count_call()
        try:
            caller = self.caller(convention, quantity)
            got, raised = caller(block)
        except (Raised, BadOutput, Unavailable) as error:
            raised = {0: str(error)}
        if raised:
            self.failures.append(raised[0])
            return None
        if caller.output_library != caller.adapter.name != "numpy":
            self.foreign.add(convention.library)
            return None
        return got

    def mild(self, signature: Signature, sizes: Sizes, classes: int = 0) -> Block:
        return Generator(signature, sizes, self.format, np.random.default_rng(0), classes).mild()

    def libraries(self) -> list[str]:
        """A framework first, so that code in plain operators gets its gradient judged."""
        if self._library:
            return [self._library]
        imported = [library for library in FRAMEWORKS if library in sys.modules]
        if "keras" in sys.modules:
            imported.sort(key=lambda library: library != adapter_for("keras").name)
        found = load(self.candidate, None)[0]
        home = getattr(sys.modules.get(getattr(found, "__module__", "")), "__dict__", {})
        named = {
            getattr(value, "__name__", "") for value in home.values() if type(value) is type(sys)
        }
        imported.sort(key=lambda library: not any(name.startswith(library) for name in named))
        unimported = "torch" not in imported and registry.is_installed("torch")
        return [*imported, "numpy", *["torch"] * unimported]

    def plainest(self, convention: Convention, block: Block) -> Convention:
        """NumPy's functions take a framework's tensors too, until these need a gradient."""
        plain = replace(convention, library="numpy")
        if (
            self._library
            or convention == plain
            or self.output(convention, block, "grad") is not None
        ):
            return convention
        return (
            plain
            if "numpy()" in self.failures[-1] and self.output(plain, block) is not None
            else convention
        )

    @property
    def cause(self) -> str:
        """A slip in the code comes first, and then the error that came furthest into it."""

        def rank(text: str) -> tuple[bool, float, bool]:
            line = re.search(r":(\d+)\)$", text)
            miscalled = text.startswith(("TypeError", "AttributeError"))
            reached = math.inf if text.startswith("it returned") else int(line[1]) if line else 0
            return not text.startswith(_SLIPS), -reached, miscalled

        return min(self.failures, key=rank, default="it gives no finite result")

    @property
    def has_slip(self) -> bool:
        return self.cause.startswith(_SLIPS)
