"""Real models against their own frameworks. `make test-models` runs these, and `make test` not."""

import platformdirs
import pytest


@pytest.fixture(scope="session")
def exports():
    """A folder for exported models. It outlasts the run, since exporting is slow."""
    return platformdirs.user_cache_path("samediff-test-models", ensure_exists=True)


def pytest_collection_modifyitems(items):
    """The frameworks warn about much that is their own affair. Warnings from ours stay errors."""
    for item in items:
        if item.nodeid.startswith("tests/models/"):
            item.add_marker(pytest.mark.filterwarnings("ignore", "error:::samediff"))
