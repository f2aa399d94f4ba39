import shutil

import numpy as np
import pytest
from PIL import Image

from douane.components.features import vision
from douane.components.features.pretrained import fetch
from tests.tiny_vision import save_tiny_resnet, save_tiny_vit


@pytest.fixture
def photos(tmp_path):
    for colour in ("red", "blue"):
        Image.new("RGB", (20, 30), colour).save(tmp_path / f"{colour}.png")
    (tmp_path / "broken.png").write_text("no photo")
    return [tmp_path / f"{name}.png" for name in ("red", "blue", "broken")]


def test_only_new_content_is_embedded(tmp_path, photos, monkeypatch):
    weights, (red, blue, _) = fetch(save_tiny_vit(tmp_path / "vit")), photos
    first = vision.CachedVision(weights, tmp_path / "cache").embed([red])
    renamed = shutil.copy(red, tmp_path / "renamed.png")
    shutil.copy(blue, red)
    read, read_photo = [], vision.read_photo
    monkeypatch.setattr(vision, "read_photo", lambda path, side: read.append(path) or read_photo(path, side))
    again = vision.CachedVision(weights, tmp_path / "cache").embed([renamed, red])
    assert read == [red]
    assert np.array_equal(again[0], first[0])
    assert not np.array_equal(again[1], first[0])


def test_each_network_has_its_own_cache_which_equals_its_output(tmp_path, photos):
    for save, width in ((save_tiny_vit, 96), (save_tiny_resnet, 24)):
        cached = vision.CachedVision(fetch(save(tmp_path / save.__name__)), tmp_path / "cache")
        features = cached.embed(photos)
        assert features.shape == (3, width)
        assert np.isnan(features).any(axis=1).tolist() == [False, False, True]
        assert np.array_equal(features[1:2], cached.vision.embed(photos[1:2]))
