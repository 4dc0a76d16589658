import re

import pytest

import lossprobe
from helpers import cli, loss, strict_json
from lossprobe.config import options

TABLES = (
    "ULP error: max / 99th percentile / median",
    "Overflow and NaN cases",
    "Speed: ns per element",
)


@pytest.mark.slow
def test_compare_prints_three_tables_within_100_columns_and_writes_the_contract(tmp_path):
    done = cli("compare", "--points=20000", "--out", tmp_path / "new" / "out.json")
    assert (done.returncode, done.stderr) == (0, "")
    assert all(title in done.stdout for title in TABLES)
    assert max(map(len, done.stdout.splitlines())) <= 100
    assert done.stdout.startswith(TABLES[0])
    assert "Best: stable, of 11 for bce-logits" in done.stdout
    verbose = cli("report", tmp_path / "new" / "out.json", "--verbose").stdout
    verdicts = re.findall(
        r"^\S+ +\w+ +(broken|wrong|lossy|accurate) .*search", verbose, re.MULTILINE
    )
    assert len(verdicts) == 44
    assert verdicts == sorted(verdicts, key=["broken", "wrong", "lossy", "accurate"].index)

    run = strict_json(tmp_path / "new" / "out.json")
    assert run["schema"] == 2
    assert all(each["output_dtype"] == each["dtype"] for each in run["results"])
    naive = next(
        each
        for each in run["results"]
        if (each["candidate"], each["dtype"]) == ("naive", "float32")
    )
    assert {
        "function",
        "quantity",
        "verdict",
        "coverage",
        "points",
        "ns_per_element",
        "max_ulp",
        "worst",
    } < naive.keys()
    nan = next(
        each for each in naive["findings"] if (each["kind"], each["label"]) == ("nan", (1.0).hex())
    )
    assert (nan["witness"]["inputs"], nan["witness"]["got"]) == ([(17.0).hex(), (1.0).hex()], "nan")
    assert cli("report", tmp_path / "new" / "out.json").stdout == done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check", "name a candidate"),
        ("check stabel", "did you mean stable?"),
        ("check nowhere.py:f", "there is no file nowhere.py"),
        ("check no_such_module:f", "does not load: ModuleNotFoundError"),
        (f"check {loss('plain.py')}", "name the loss in the file"),
        (f"check {loss('plain.py:god')}", "has no god"),
        (
            f"check {loss('plain.py:wrong_shape')} --function bce-logits",
            "returned shape (2, 8) for inputs of shape (8,)",
        ),
        (f"check {loss('plain.py:returns_nothing')}", "returned NoneType"),
        ("check tf-formula --function sigmoid", "tf-formula has no sigmoid"),
        ("check naive --quantity grad", "nothing was tested"),
        ("check stable --dtype float8", "--dtype must be one of"),
        ("check stable --points 0", "--points must be a whole number"),
        ("check stable --labels 2", "--labels must be from 0 to 1"),
        ("check stable --logits=3:1", "LO <= HI"),
        ("check stable --max-ulp nan", "--max-ulp must be from"),
        ("check stable --dtype float64 --exhaustive", "over the limit"),
        ("check stable --param gama=2", "has no parameter gama"),
        ("check stable --param gamma=-1", "must be from 0 to 16"),
        ("check stable --function bce-probs --logits=2:3", "nothing was tested"),
        ("check stable --device cuda", "--device"),
        ("check stable --out report.pdf", "the extension must be"),
        (f"check stable --out {loss('plain.py')}", "did not write"),
        ("check stable --baseline missing.json", "--update-baseline writes it"),
        ("check stable --no-such-flag", "No such option"),
        (f"report {loss('plain.py')}", "is not a lossprobe result"),
        ("fuzz stable --store s --for soon", "--for must be a time"),
        (f"serve --store {loss('plain.py')}", "there is no campaign store"),
    ],
    ids=lambda value: value[-40:],
)
def test_bad_input_gets_its_cause_and_status_2(arguments, message, tmp_path):
    done = cli(*arguments.split(), cwd=tmp_path)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_a_missing_library_says_what_to_install(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['sklearn'] = None")
    env = {"PYTHONPATH": str(tmp_path)}
    done = cli("check", "sklearn", env=env)
    assert (done.returncode, "pip install 'scikit-learn'" in done.stderr) == (2, True)
    assert re.search(r"sklearn +not installed", cli("list", env=env).stdout)


def test_the_api_types_every_option():
    assert lossprobe.Options.__annotations__.keys() == options.OPTIONS.keys()


@pytest.mark.slow
def test_without_avx512_or_fma_and_with_nowhere_to_cache(tmp_path):
    env = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",  # which has no folder here
        "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4 AVX512_ICL AVX512_SPR",
    }
    done = cli(
        "compare",
        "stable",
        "naive",
        "--dtype=float64",
        "--points=5000",
        "--workers=1",
        "--out=r.json",
        env=env,
        cwd=tmp_path,
    )
    assert done.returncode == 0
    assert [each["verdict"] for each in strict_json(tmp_path / "r.json")["results"]] == [
        "accurate",
        "broken",
    ]
