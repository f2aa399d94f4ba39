import numpy as np
import pytest
from PIL import Image

from douane.components.features.photos import read_photo


def upright():
    """White, with a red top left quarter."""
    photo = Image.new("RGB", (80, 40), "white")
    photo.paste("red", (0, 0, 40, 20))
    return photo


def rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    upright().rotate(90, expand=True).save(path, "JPEG", exif=exif, quality=95)


def transparent(path):
    photo = Image.new("RGBA", (80, 40), (0, 0, 0, 0))
    photo.paste("red", (0, 0, 40, 20))
    photo.save(path, "PNG")


def palette(path):
    photo = Image.new("P", (80, 40), 0)
    photo.putpalette([0, 0, 0, 255, 0, 0])
    photo.paste(1, (0, 0, 40, 20))
    photo.save(path, "GIF", transparency=0)


def cmyk(path):
    upright().convert("CMYK").save(path, "JPEG", quality=95)


def large(path):
    upright().resize((10_000, 6_000), Image.Resampling.NEAREST).save(path, "JPEG")


@pytest.mark.parametrize("save", [rotated, transparent, palette, cmyk, large])
def test_a_photo_as_people_save_it_reads_like_a_clean_one(save, tmp_path):
    upright().save(tmp_path / "clean.png")
    save(tmp_path / "photo")
    difference = read_photo(tmp_path / "photo", 32).astype(int) - read_photo(tmp_path / "clean.png", 32)
    assert np.abs(difference).mean() < 4


def test_sixteen_bit_grey_stays_grey(tmp_path):
    Image.fromarray(np.full((8, 8), 0x8000, np.uint16)).save(tmp_path / "grey.png")
    assert (read_photo(tmp_path / "grey.png", 4) == 128).all()


def test_an_unreadable_file_is_named_and_counts_as_no_photo(tmp_path, caplog):
    cmyk(tmp_path / "whole")
    (tmp_path / "cut").write_bytes((tmp_path / "whole").read_bytes()[:-100])
    (tmp_path / "page").write_text("<html>Not found</html>")
    Image.new("1", (8000, 8000)).save(tmp_path / "enormous", "PNG")
    for name in ("cut", "page", "enormous", "absent"):
        assert read_photo(tmp_path / name, 32) is None
        assert str(tmp_path / name) in caplog.text
