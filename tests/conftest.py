import os
from pathlib import Path

import pytest

# Read once, because the tests that start an inner pytest clear the environment.
DATA = os.environ.get("TTSCALE_DATA")


@pytest.fixture(scope="session")
def data_dir():
    if not DATA:
        pytest.skip("set TTSCALE_DATA to a folder with the public data sets")
    return Path(DATA).resolve()
