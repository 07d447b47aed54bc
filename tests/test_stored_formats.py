"""What a release stored still opens. The files in cases/format_1 are never made again."""

import json
import shutil
from pathlib import Path

from pytest_ttscale.cli import main

STORED = Path(__file__).parent / "cases" / "format_1"


def test_format_1_replays_against_its_lock_and_its_results(pytester, capsys):
    shutil.copytree(STORED, pytester.path, dirs_exist_ok=True)
    Path("pyproject.toml.txt").rename("pyproject.toml")
    strategies = ("--strategy=cot", "--strategy=vote", "--strategy=tot")
    assert pytester.runpytest_subprocess(*strategies, "--tts-out=new").ret == 0

    def verdicts(path):
        cases = json.loads(Path(path).read_bytes())["cases"]
        return [(c["nodeid"], c["status"], c["tokens"]) for c in cases if c["suite"] == "maths"]

    assert len(verdicts("results.json")) == 6
    assert verdicts("new/results.json") == verdicts("results.json")
    assert main(["report"]) == main(["compare", ".", "new"]) == 0
    capsys.readouterr()
    assert main(["export"]) == 0
    assert capsys.readouterr().out.count("test_maths.py::") == 6
