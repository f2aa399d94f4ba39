"""The real data sets, which lie beside the checkout where they are available."""

from pathlib import Path

import pytest

DATA = Path(__file__).parents[2] / "shared" / "data"

needs_shared_data = pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is not beside the checkout")
