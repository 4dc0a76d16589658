"""Trouble of our own is survived, or is one line and status 2."""

import ctypes
import os
import resource
import shutil
import signal
import subprocess
import sys

import pytest

from helpers import TESTS, checked, cli, command, damaged_copy, gate_case, is_running, wait_for
from lossprobe.workers.quotas import affordable_workers

QUICK = "--dtype=float32", "--points=2000"


def run(*arguments, **how):
    return subprocess.run(
        command(*arguments),
        **{"stdout": subprocess.PIPE} | how,
        stderr=subprocess.PIPE,
        text=True,
        check=False,
    )


def test_18_a_sibling_named_like_a_standard_module(tmp_path):
    assert checked("l.py:bce", *QUICK, cwd=gate_case(18, tmp_path))[0] == 0


def test_the_candidate_still_gets_its_own_sibling(tmp_path):
    for name in ("hypothesis", "numba", "fractions"):
        (tmp_path / f"{name}.py").write_text("raise RuntimeError")
    (tmp_path / "statistics.py").write_text("CAP = 10")
    (tmp_path / "random.py").write_text(
        "import numpy as np\nfrom statistics import CAP\n"
        "def softplus(x): return np.minimum(np.logaddexp(0, x), CAP)"
    )
    status, (result,), _ = checked(f"{tmp_path}/random.py:softplus", *QUICK, cwd=tmp_path.parent)
    assert (status, result["verdict"]) == (1, "wrong")


@pytest.mark.slow
def test_19_a_compile_cache_that_is_full_or_damaged(tmp_path):
    # Python 3.11 itself leaves a truncated .pyc behind under a limit on file size.
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    arguments = "check", "stable", "--dtype=float32", "--points=500"

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))

    assert run(*arguments, env=env, preexec_fn=limit).returncode == 0
    assert run(*arguments, env=env).returncode == 0
    first, second, *_ = sorted(tmp_path.rglob("*.nbc"))
    os.truncate(first, 100)
    next(second.parent.glob(second.name.rsplit(".", 2)[0] + ".nbi")).write_bytes(b"noise")
    assert run(*arguments, env=env).returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_20_a_path_that_is_no_utf8(tmp_path):
    spec = f"{gate_case(20, tmp_path / os.fsdecode(b'caf' + bytes([0o351]))).name}/l.py:bce"
    outs = [f"--out=r.{each}" for each in ("md", "html", "xml", "csv")]
    for flags in (["--update-baseline"], outs):
        assert checked(spec, *QUICK, "--baseline=b.json", *flags, cwd=tmp_path)[0] == 0
    assert "caf" in (tmp_path / "r.md").read_text()
    assert cli("fuzz", spec, *QUICK, "--store=s", "--for=0.1s", cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("how", [signal.SIGHUP, signal.SIGKILL])
def test_21_a_worker_stuck_in_c_code_ends_with_the_command(how, tmp_path):
    source = (gate_case(21, tmp_path) / "hang.py").read_text()
    marked = source.replace("sum(range", "open(f'{os.getpid()}.pid', 'w').close(), sum(range")
    (tmp_path / "hang.py").write_text(f"import os\n{marked}")
    (tmp_path / "scratch").mkdir()
    with subprocess.Popen(
        command("check", "hang.py:gil", *QUICK, "--timeout=500"),
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path / "scratch")},
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as parent:
        try:
            wait_for(lambda: any(tmp_path.glob("*.pid")))
        finally:
            parent.send_signal(how)
    wait_for(lambda: not any(is_running(each.stem) for each in tmp_path.glob("*.pid")))
    assert how == signal.SIGKILL or not any((tmp_path / "scratch").iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/full")
def test_22_output_that_cannot_be_written():
    reader, writer = os.pipe()
    os.close(reader)
    for descriptor in (os.open("/dev/full", os.O_WRONLY), writer):
        done = run("check", "stable", *QUICK, stdout=descriptor)
        os.close(descriptor)
        assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr


@pytest.mark.parametrize(
    ("file", "before"),
    [
        ("run/summaries.py", "    points = sum("),
        ("measure/edges.py", "        evaluator, format, left ="),
    ],
)
@pytest.mark.slow
def test_a_fault_of_ours_is_one_line(file, before, tmp_path):
    indent = before.removesuffix(before.lstrip())
    env = damaged_copy(tmp_path, file, before, f"{indent}{{}}['key']\n{before}")
    done = cli("check", "naive", *QUICK, env=env)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "a fault in lossprobe, not in the candidate: KeyError" in done.stderr


@pytest.mark.parametrize("failure", ["{}['key']", "__import__('os').abort()"])
def test_a_diagnosis_that_fails_leaves_the_verdict(failure, tmp_path):
    before = "        score = self._score(point.got)"
    env = damaged_copy(tmp_path, "diagnose/diagnosis.py", before, f"        {failure}\n{before}")
    status, (result,), _ = checked("naive", "--dtype=float32", "--at=17,1", cwd=tmp_path, env=env)
    assert (status, result["verdict"]) == (1, "broken")
    assert "tracing failed" in result["findings"][0]["diagnosis"]["untraced"]


def test_with_numba_switched_off_and_over_a_thousand_open_files():
    code = (
        "import os, resource, lossprobe\n"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))\n"
        "held = [os.open(os.devnull, os.O_RDONLY) for _ in range(1100)]\n"
        "assert lossprobe.check('stable', dtype='float32', points=2000).passed"
    )
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True
    )


def test_a_store_in_a_read_only_folder(tmp_path):
    store = shutil.copytree(TESTS / "formats" / "store-1", tmp_path / "store")
    store.chmod(0o555)

    def as_a_user():
        if os.geteuid() == 0:  # PR_CAPBSET_DROP of CAP_DAC_OVERRIDE, so that modes bind root too
            assert ctypes.CDLL(None).prctl(24, 1) == 0

    assert "broken" in run("report", store, preexec_fn=as_a_user).stdout
    done = run("fuzz", "naive", "--store", store, "--for=1s", preexec_fn=as_a_user)
    assert (done.returncode, "cannot use the store" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("groups", "files", "workers"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/memory.max": "max"}, 16),
        ("0::/a/b", {"a/cpu.max": "250000 100000"}, 3),
        ("0::/", {"memory.max": str(2 << 30)}, 2),
        ("0::/", {"memory.max": "1000"}, 1),
        (
            "3:cpu,cpuacct:/docker/c",
            {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n", "cpu,cpuacct/cpu.cfs_period_us": "1000\n"},
            16,
        ),
        (
            "3:cpu:/docker/c",
            {"cpu/cpu.cfs_quota_us": "4000\n", "cpu/cpu.cfs_period_us": "1000\n"},
            4,
        ),
        ("4:memory:/", {"memory/memory.limit_in_bytes": str(5 << 30)}, 5),
    ],
)
def test_default_workers_respect_a_container(groups, files, workers, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(os, "sysconf", lambda _: 1 << 20)
    named = {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{name}": files[name] for name in files}
    for name, text in named.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert affordable_workers(tmp_path) == workers
