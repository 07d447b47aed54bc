"""A user's project in a scratch folder, run by an inner pytest."""

import json
import shutil
import subprocess
import sys
import time

SUMS = """
import pytest
from pytest_ttscale import math_problem

PROBLEMS = [math_problem(f"What is {{n}} plus 1?", n + 1, id=f"p{{n}}") for n in range({count})]

@pytest.mark.parametrize("problem", PROBLEMS)
def test_sums(solver, problem):
    attempt = solver.solve(problem)
    assert attempt.correct
"""
# Loading every installed plugin would take most of the time of each inner run.
PLUGINS = "-p pytest_ttscale.plugin -p xdist.plugin -p pytest_timeout --disable-plugin-autoload"


class Project:
    def __init__(self, pytester, server):
        self.pytester, self.server, self.path = pytester, server, pytester.path
        self.configure()
        self.sums(3)

    def configure(self, toml=""):
        """`toml` goes on from pytest's own table."""
        self.pytester.makepyprojecttoml(
            f'[tool.pytest.ini_options]\naddopts = "{PLUGINS}"\ntts_model = "mock"\n{toml}'
        )

    def sums(self, count):
        self.pytester.makepyfile(test_sums=SUMS.format(count=count))

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def run(self, *arguments):
        self._forget_bytecode()
        return self.pytester.runpytest_inprocess(*arguments)

    def _forget_bytecode(self):
        """A file that is rewritten within a second, at the same size, would look unchanged."""
        for folder in list(self.path.rglob("__pycache__")):
            shutil.rmtree(folder, ignore_errors=True)

    def calling(self, mode):
        return f"--tts-mode={mode}", f"--tts-base-url={self.server.url}"

    def record(self, *arguments, mode="record"):
        return self.run(*self.calling(mode), *arguments)

    def start(self, *arguments, **options):
        """pytest as a process of its own, in a process group of its own."""
        self._forget_bytecode()
        return subprocess.Popen(
            [sys.executable, "-m", "pytest", "-q", *arguments],
            cwd=self.path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            **options,
        )

    def results(self, folder="."):
        return json.loads((self.path / folder / "results.json").read_text(encoding="utf-8"))

    def cases(self, *fields):
        found = self.results()["cases"]
        if len(fields) == 1:
            return [case[fields[0]] for case in found]
        return [tuple(case[field] for field in fields) for case in found] if fields else found

    def cassettes(self):
        """Every file under cassettes/, by its path."""
        files = sorted(path for path in (self.path / "cassettes").rglob("*") if path.is_file())
        return {path.relative_to(self.path).as_posix(): path.read_bytes() for path in files}


def text_of(result):
    """All that a run printed, with its line wrapping undone."""
    return " ".join(f"{result.stdout}\n{result.stderr}".split())


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)
