"""Config, baselines and the pytest helpers, as a team would use them."""

import json
import textwrap

import numpy as np
import pytest
from hypothesis import given

import lossprobe
from helpers import TESTS, cli
from lossprobe import strategies
from lossprobe.catalog.builtin import bce_logits

LOSS = """
import numpy as np
def loss(x, z):
    {check}
    p = np.clip(1 / (1 + np.exp(-x)), {clip}, 1 - {clip})
    return {body}
"""
STABLE = "np.where(x > 0, 1 - z, z) * np.abs(x) + np.log1p(np.exp(-np.abs(x)))"
NAIVE = "-z * np.log(p) - (1 - z) * np.log(1 - p)"
CANCELLING = "np.maximum(x, 0) - x * z + np.log1p(np.exp(-np.abs(x)))"
CONFIG = """
[tool.lossprobe]
dtype = ["float32"]
points = 100_000
candidates = ["src/pertes été.py:loss",]
"""
SECOND = '{ name = "stable", function = "softplus" }'


class Project:
    def __init__(self, folder):
        self.folder = folder
        (folder / "src").mkdir()
        (folder / "pyproject.toml").write_text(CONFIG, encoding="utf-8-sig", newline="\r\n")

    def write(self, body, clip=0, check="pass"):
        (self.folder / "src" / "pertes été.py").write_text(
            LOSS.format(body=body, clip=clip, check=check)
        )

    def check(self, *flags, inside="."):
        return cli("check", *flags, cwd=self.folder / inside)

    def accept(self):
        with (self.folder / "pyproject.toml").open("a") as file:
            file.write("baseline = 'base.json'\n")
        assert self.check("--update-baseline").returncode == 0


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_green_red_green_with_a_baseline_and_red_on_a_regression(project):
    project.write(STABLE)
    assert project.check().returncode == 0
    project.write(NAIVE, clip=1e-7)
    assert project.check().returncode == 1
    assert project.check("--logits=-1:1").returncode == 0  # a flag overrides the file
    project.accept()
    assert project.check(inside="src").returncode == 0

    for clip, objection in ((0, "a new kind"), (0.03, "a wider region")):
        project.write(NAIVE, clip=clip)
        done = project.check()
        assert (done.returncode, objection in done.stdout) == (1, True)
    project.write(STABLE)
    done = project.check()
    assert (done.returncode, "Gone since the baseline" in done.stdout) == (0, True)


def test_a_clearly_larger_error_fails(project):
    project.write(f"({STABLE}) * (1 - 20 * 2**-24)")
    project.accept()
    project.write(f"({STABLE}) * (1 - 50 * 2**-24)")
    done = project.check()
    assert (done.returncode, "a larger error" in done.stdout) == (1, True)


@pytest.mark.slow
def test_what_the_baseline_lists_must_still_be_measured(project):
    project.write(CANCELLING)
    project.accept()
    project.write(CANCELLING, check="assert ((z == 0) | (z == 1)).all()")
    done = project.check()
    assert (done.returncode, "no longer measured at labels soft" in done.stdout) == (1, True)
    project.write("x +")
    assert project.check().returncode == 2
    config = project.folder / "pyproject.toml"
    config.write_text(config.read_text("utf-8-sig").replace('"src/pertes été.py:loss",', SECOND))
    assert project.check().returncode == 1
    assert project.check("--update-baseline").returncode == 0
    assert project.check().returncode == 0


def test_stored_witnesses_are_replayed(project):
    project.write(f"np.where(x == np.float32(3.1234567), np.nan, {STABLE})")
    spec = "src/pertes été.py:loss"
    cli(
        "check",
        spec,
        "--logits=3.1234:3.1235",
        "--baseline=base.json",
        "--update-baseline",
        cwd=project.folder,
    )
    assert "accepted by the baseline" in project.check(spec, "--baseline=base.json").stdout
    assert "accepted" not in project.check(spec).stdout


@pytest.mark.parametrize("name", ["naive", "tf-formula", "clipped"])
@pytest.mark.slow
def test_a_baseline_does_not_flap_with_seed_workers_or_cpu(name, tmp_path):
    path, flags = tmp_path / "base.json", ["--dtype=float32,float64", "--points=100000"]
    assert cli("check", name, *flags, "--baseline", path, "--update-baseline").returncode == 0
    content = json.loads(path.read_text())
    path.write_text(
        json.dumps(content, indent="\t", sort_keys=True), encoding="utf-8-sig", newline="\r\n"
    )
    for seed in range(1, 6):
        lossprobe.assert_stable(
            name, baseline=path, dtype="float32,float64", points=100_000, seed=seed
        )
    older_cpu = {"NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR"}
    assert (
        cli("check", name, *flags, "--baseline", path, "--workers=1", env=older_cpu).returncode == 0
    )


@pytest.mark.parametrize(
    ("file", "name", "options"),
    [
        ("clipped", "clipped", {}),
        ("softmax-ce", "naive", {"function": "softmax-ce"}),
        ("bce-probs-strict", "naive", {"function": "bce-probs", "strict": True}),
    ],
)
@pytest.mark.slow
def test_a_baseline_of_version_1_is_still_green(file, name, options):
    path = TESTS / "formats" / "baselines-1" / f"{file}.json"
    assert lossprobe.assert_stable(name, baseline=path, **options).gate.accepted > 10


@pytest.mark.slow
def test_a_baseline_of_rows_does_not_flap_with_the_seed(tmp_path):
    flags = "--function=softmax-ce", "--dtype=float16,float32", "--points=100000"
    path = tmp_path / "base.json"
    assert cli("check", "naive", *flags, "--baseline", path, "--update-baseline").returncode == 0
    options = {"function": "softmax-ce", "dtype": "float16,float32", "points": 100_000}
    for seed in range(2, 6):
        lossprobe.assert_stable("naive", baseline=path, seed=seed, **options)


def test_an_unknown_key_suggests_the_right_one(project):
    (project.folder / "pyproject.toml").write_text(
        "[tool.lossprobe]\ncandidates = ['stable']\nmax_ulps = 4\n"
    )
    done = project.check()
    assert (done.returncode, "did you mean max-ulp?" in done.stderr) == (2, True)


def test_assert_stable_fails_with_the_finding_the_witness_and_a_replay():
    lossprobe.assert_stable(bce_logits.stable, dtype="float32")
    with pytest.raises(AssertionError) as failure:
        lossprobe.assert_stable(lambda x: np.log(1 + np.exp(x)), dtype="float32")
    message = str(failure.value)
    assert "overflow" in message
    assert "at x=89: got inf, true 89" in message
    loss = lambda x: np.log(1 + np.exp(x))  # noqa: E731, F841 (the replay names it)
    assert not eval(message.splitlines()[-1].strip()).passed


SHIFT = 0


def shifted_softplus(x):
    return np.logaddexp(SHIFT, x)


def test_assert_stable_sees_a_module_as_it_is_now(monkeypatch):
    lossprobe.assert_stable(shifted_softplus, function="softplus", dtype="float32", points=5000)
    monkeypatch.setitem(globals(), "SHIFT", 0.002)
    with pytest.raises(AssertionError, match="wrong-value"):
        lossprobe.assert_stable(shifted_softplus, function="softplus", dtype="float32", points=5000)


@given(strategies.logits("float32"), strategies.labels("float32"))
def test_the_public_strategies_and_error(x, z):
    assert (float(np.float32(x)), float(np.float32(z))) == (x, z)
    with np.errstate(all="ignore"):
        got = bce_logits.stable(np.float32([x]), np.float32([z]))[0]
    assert lossprobe.ulp_error(got, x, z, dtype="float32") <= 5


def test_the_public_reference():
    assert float(lossprobe.exact(-17, 0)) == pytest.approx(4.1399376e-8)
    assert lossprobe.exact(
        [0.5, 0.25, 0.125, 0.125], [0.25] * 4, function="cross-entropy", base=2
    ) == pytest.approx(2.25)
    assert lossprobe.ulp_error(0.0, -17, 0, dtype="float32") == pytest.approx(4.1399376e-8 / 2**-48)
    assert lossprobe.ulp_error(float("nan"), 1, 1, dtype="float32") == float("inf")


def test_a_users_suite_under_xdist_and_pytest_benchmark(tmp_path):
    import subprocess
    import sys

    (tmp_path / "test_mine.py").write_text(
        textwrap.dedent("""
        import numpy as np, pytest, sys

        def test_nothing_is_loaded_for_those_who_do_not_ask():
            assert "lossprobe" not in sys.modules

        @pytest.mark.parametrize("zero", [0, 0.0])
        def test_stable(zero):
            import lossprobe
            lossprobe.assert_stable(lambda x: np.logaddexp(zero, x), dtype="float32", points=5000)

        def test_speed(benchmark):
            import lossprobe
            lossprobe.benchmark(benchmark, lambda x: np.logaddexp(0, x))
            assert benchmark.extra_info["elements"] == 32768
        """)
    )
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-n2"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert "4 passed" in done.stdout, done.stdout
