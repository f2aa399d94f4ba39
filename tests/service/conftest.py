import polars as pl
import pytest
from PIL import Image

from tests.service.browser import MARKUP
from tests.service.running import serving
from tests.site import GOODS, Site, declarations


@pytest.fixture(scope="package")
def client(trained_once):
    """The service with its defaults."""
    with serving(trained_once) as client:
        yield client


@pytest.fixture(scope="package")
def broker(tmp_path_factory):
    """Two clients' declarations, with a photo column, and the models `kind` and `code`."""
    site = Site(tmp_path_factory.mktemp("broker") / "workspace")
    site.files.mkdir()
    Image.new("RGB", (8, 8), "teal").save(site.files / "photo.png")
    marked = pl.DataFrame({"id": ["M"], "text": [f"green tea {MARKUP}"], "code": ["090210"]})
    rows = pl.concat([marked, declarations(1200)]).with_columns(
        section=pl.when(pl.col("code") < "1").then(pl.lit("食品")).otherwise(pl.lit("공산품")),
        kind=pl.col("code").replace_strict({code: words.split()[1] for code, words in GOODS.items()}),
        importer=pl.when(pl.col("code").str.starts_with("09")).then(pl.lit("Leaf")).otherwise(pl.lit("Rest")),
        photo=pl.lit("photo.png"),
    )
    labels = "--label", "section,kind", "--label", "code", "--taxonomy", "hs"
    site.init(rows, "--text", "text", "--image", "photo", "--id", "id", *labels)
    site.configure("[data]\n", '[data]\nclient = "importer"\n')
    site("retrain")
    return site
