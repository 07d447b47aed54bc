"""Install the project as a user would, outside the checkout, and run the starter project."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
UV = [sys.executable, "-m", "uv", "--quiet"]


def check(requirement, folder):
    environment, project = folder / "venv", folder / "project"
    programs = environment / ("Scripts" if os.name == "nt" else "bin")
    project.mkdir(parents=True)
    for command in (
        [*UV, "venv", "--python", sys.executable, environment],
        [*UV, "pip", "install", "--python", environment, requirement],
        [programs / "ttscale", "init"],
        [programs / "pytest", "-q", "--strategy=tot", "-n", "2"],
        [programs / "ttscale", "report"],
    ):
        subprocess.run(command, cwd=project, check=True)
    results = json.loads((project / "results.json").read_bytes())
    if not (results["complete"] and len(results["runs"]) == 2):
        sys.exit(f"the starter project did not run whole from {requirement}")


with tempfile.TemporaryDirectory() as name:
    scratch = Path(name)
    subprocess.run([*UV, "build", "--out-dir", scratch, ROOT], check=True)
    check(next(scratch.glob("*.whl")), scratch / "wheel")
    if (ROOT / ".git").exists():
        check(f"pytest-ttscale @ git+{ROOT.as_uri()}", scratch / "git")
