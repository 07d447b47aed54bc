"""A bare `pytest` runs everything. With `--strategy`, only the suites are of interest."""


def pytest_ignore_collect(collection_path, config):
    if config.getoption("--strategy") and collection_path.is_relative_to(config.rootpath / "tests"):
        return True
    return None
