"""Workspaces to test in.

The first retrain in a process starts the Prefect API that the later ones share. Prefect reads its address
as it is imported, so no test module may import Prefect or a flow at its top.
"""

import gc
import os
import shutil

import pytest

from douane.components.program import ALLOCATIONS_BETWEEN_COLLECTIONS
from tests.site import Site, declarations

# A developer's own servers are never the tests' business.
for name in [
    name for name in os.environ if name.startswith(("MLFLOW_", "PREFECT_", "DOUANE_", "OPENLINEAGE_"))
]:
    del os.environ[name]

gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)  # As the `douane` command does.

# The workers fill the cores between them, and torch's threads spin while they wait for one another.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture
def site(tmp_path):
    """A folder that is not a workspace yet."""
    return Site(tmp_path / "workspace")


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory):
    """Shared, so only to be read: the model `code`, with version 1 as its champion."""
    site = Site(tmp_path_factory.mktemp("trained") / "workspace")
    site.init(declarations(2000))
    assert site.retrain()["decision"] == "promoted"
    return site


@pytest.fixture
def trained(trained_once, site):
    """A copy of `trained_once` to change. Its MLflow store is its own, artifacts included."""
    import sqlite3

    shutil.copytree(trained_once.root, site.root, ignore=shutil.ignore_patterns("prefect", "predictions"))
    places = {
        "experiments": "artifact_location",
        "runs": "artifact_uri",
        "model_versions": "storage_location",
    }
    with sqlite3.connect(site.root / "mlflow.db") as database:
        for table, column in [*places.items(), ("model_versions", "source")]:
            moved = str(trained_once.root), str(site.root)
            database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", moved)
    database.close()
    return site
