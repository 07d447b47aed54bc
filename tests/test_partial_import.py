"""Each runs in a new process, where no package is imported yet and no other thread runs."""

import os

import pytest
from model_server import Raw, error

SCRIPT = """
import sys, threading
from pytest_ttscale.llm.partial_import import deferring_init

{before}
try:
    with deferring_init("big", "big.inner"):
        from big.inner.part import value
except (ImportError, AttributeError):
    from big.inner.part import value
print("got", value())
import big
print("whole", big.NAME, big.inner.NAME, big.inner.part.value is value)
"""
PART = "def value(): return 1"
WHOLE = "whole big inner True"
TRACER = """
import importlib.machinery as machinery
class Tracing(machinery.SourceFileLoader): pass
class Finder:
    def find_spec(name, path, target=None):
        if name == "big":
            spec = machinery.PathFinder.find_spec(name)
            spec.loader = Tracing(name, spec.origin)
            return spec
sys.meta_path.insert(0, Finder)
"""


def run(pytester, part=PART, before=""):
    files = {
        "big/__init__": "print('init')\nNAME = 'big'\nfrom big import inner",
        "big/inner/__init__": "NAME = 'inner'",
        "big/inner/part": part,
        "big/late": "from big import NAME",
    }
    pytester.makepyfile(**files)
    return pytester.runpython(pytester.makepyfile(SCRIPT.format(before=before))).outlines


def test_the_package_starts_only_when_it_is_imported_whole(pytester):
    assert run(pytester) == ["got 1", "init", WHOLE]


@pytest.mark.parametrize(
    "part",
    [
        "import big\ndef value(): return big.NAME",
        "def value():\n    from big.late import NAME\n    return NAME",
    ],
)
def test_a_part_that_needs_the_package_later_gets_it(pytester, part):
    assert run(pytester, part) == ["init", "got big", WHOLE]


@pytest.mark.parametrize(
    "obstacle",
    [
        {"before": "import big"},
        {"before": "threading.Thread(target=threading.Event().wait, daemon=True).start()"},
        {"before": TRACER},
        {"part": f"from big import NAME\n{PART}"},
        {"part": f"import big\nbig.NAME\n{PART}"},
    ],
    ids=["imported", "thread", "tracer", "needs-a-name", "needs-an-attribute"],
)
def test_it_is_a_plain_import_where_it_has_to_be(pytester, obstacle):
    assert run(pytester, **obstacle) == ["init", "got 1", WHOLE]


def test_the_sdk_and_vcrpy_end_up_as_a_plain_import_leaves_them(pytester):
    show = (
        "import sys, openai, vcr\n"
        "for name, module in sorted(sys.modules.items()):\n"
        "    if name.partition('.')[0] in ('openai', 'vcr'):\n"
        "        print(name, sorted((k, type(v).__name__) for k, v in vars(module).items()\n"
        "                           if not k.startswith('__')))\n"
    )
    early = "import pytest_ttscale.llm.cassette, pytest_ttscale.llm.transport\n"
    plain, deferred = (pytester.runpython_c(code).outlines for code in (show, early + show))
    assert len(plain) > 100
    assert deferred == plain


def test_a_recording_gets_through_faults_without_the_rest_of_the_sdk(project, server):
    server.first(error(429, "Slow down."), Raw(None))
    project.write(
        "conftest.py",
        "import sys\n"
        "def pytest_unconfigure():\n"
        "    print('loaded:', 'openai.types.responses' in sys.modules)\n",
    )
    process = project.start(*project.calling("record"))
    assert process.communicate(timeout=100)[0].splitlines()[-1] == "loaded: False"
    assert set(project.cases("status")) == {"correct"}
    assert len(server.requests) == len(project.cases()) + 2


def test_the_sdk_logs_when_it_is_asked_to(project):
    environment = os.environ | {"OPENAI_LOG": "debug"}
    process = project.start(*project.calling("record"), "-s", "-pno:logging", env=environment)
    assert "openai._base_client" in process.communicate(timeout=100)[0]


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


def test_an_sdk_whose_private_modules_have_moved_is_imported_by_its_public_names(pytester):
    names = "OpenAI = Stream = APIError = APIStatusError = APIConnectionError = 'public'"
    pytester.makepyfile(**{"openai/__init__": names})
    code = "from pytest_ttscale.llm.transport import OpenAI; print(OpenAI)"
    assert pytester.runpython_c(code).outlines == ["public"]
