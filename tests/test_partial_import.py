"""Each runs in a new process, where no package is imported yet and no other thread runs."""

import pytest

SCRIPT = """
import sys, threading
from pytest_ttscale.llm.partial_import import without_init

def imports():
    from big.part import VALUE
    return VALUE

{before}
print("got", without_init("big", imports))
import big
print("whole", big.NAME, big.part.VALUE)
"""


def run(pytester, part="VALUE = 1", before=""):
    init = "print('init')\nNAME = 'big'\nfrom big import part\n"
    pytester.makepyfile(**{"big/__init__": init, "big/part": part})
    return pytester.runpython(pytester.makepyfile(SCRIPT.format(before=before))).outlines


def test_the_package_starts_only_when_it_is_imported_whole(pytester):
    assert run(pytester) == ["got 1", "init", "whole big 1"]


@pytest.mark.parametrize(
    "obstacle",
    [
        {"before": "import big"},
        {"before": "threading.Thread(target=threading.Event().wait, daemon=True).start()"},
        {"part": "from big import NAME\nVALUE = 1"},
        {"part": "import big\nVALUE = big.NAME.count('b')"},
    ],
)
def test_it_is_a_plain_import_where_it_has_to_be(pytester, obstacle):
    assert run(pytester, **obstacle) == ["init", "got 1", "whole big 1"]


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_a_replay_loads_no_http_client_and_leaves_vcrpy_whole(project, workers):
    project.record()
    project.write(
        "conftest.py",
        "import sys\n"
        "def pytest_unconfigure():\n"
        "    print('clients:', sorted({'httpx2', 'openai'} & sys.modules.keys()))\n"
        "    from vcr.config import VCR\n"
        "    import vcr\n"
        "    print('whole:', isinstance(vcr.default_vcr, VCR))\n",
    )
    process = project.start(workers)
    lines = process.communicate(timeout=100)[0].splitlines()
    assert process.returncode == 0
    assert lines[-2:] == ["clients: []", "whole: True"]
