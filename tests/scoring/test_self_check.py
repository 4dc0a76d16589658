"""A damaged oracle must stop the run, on every path through it."""

import pytest

from helpers import cli, damaged_copy

SWEEP = ["--dtype=float32", "--labels=1", "--logits=0.25:0.5", "--exhaustive"]
# The first three move the truth by about a hundredth of an ULP.
DAMAGES = {
    "float64 formula": (
        "oracle/formulas/softplus.py",
        ".log1p()",
        ".log1p() * (1 + 1e-9)",
        ["--dtype=float32"],
    ),
    "double-double": (
        "oracle/series.py",
        "range(17)), 13, 6)",
        "range(13)), 13, 6)",
        ["--dtype=float64"],
    ),
    "sweep polynomial": (
        "oracle/interpolation.py",
        "np.column_stack([*fits,",
        "np.column_stack([*(fits * (1 + 1e-9)),",
        SWEEP,
    ),
    "scoring": (
        "oracle/lanes.py",
        "limits.precision - 2",
        "limits.precision - 3",
        ["--dtype=float16"],
    ),
}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.slow
def test_a_damaged_oracle_stops_the_run(damage, tmp_path):
    file, before, after, flags = DAMAGES[damage]
    env = damaged_copy(tmp_path, file, before, after)
    done = cli("check", "stable", *flags, "--out", tmp_path / "out.json", env=env)
    assert done.returncode == 2
    assert "self-check failed" in done.stderr
    assert not done.stdout
    assert not (tmp_path / "out.json").exists()
