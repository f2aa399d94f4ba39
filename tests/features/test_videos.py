import numpy as np
import pytest

from douane.components.features import videos
from douane.components.features.videos import MOST_FRAMES, read_frames
from tests.products import save_video


def fading_in(count):
    return [np.full((32, 48, 3), 250 * number // count, np.uint8) for number in range(count)]


@pytest.mark.parametrize(
    ("name", "count", "rate"), [("a.mp4", 600, 10), ("b.mkv", 2000, 1), ("c.avi", 2000, 1)]
)
def test_frames_are_few_and_spread_over_a_video_of_any_length(name, count, rate, tmp_path):
    frames = read_frames(save_video(tmp_path / name, fading_in(count), rate), side=16)

    assert frames[0].shape == (16, 16, 3)
    np.testing.assert_allclose([frame.mean() for frame in frames], np.linspace(0, 245, MOST_FRAMES), atol=8)


def test_decoding_stops_at_its_allowance(tmp_path, monkeypatch):
    monkeypatch.setattr(videos, "MOST_DECODED_PIXELS", 5 * 32 * 48)

    assert 0 < len(read_frames(save_video(tmp_path / "long.mp4", fading_in(2000), 1), side=16)) <= 6


def test_a_phones_video_is_turned_upright(tmp_path):
    frame = np.zeros((32, 48, 3), np.uint8)
    frame[:16] = 255

    [upright] = read_frames(save_video(tmp_path / "phone.mp4", [frame], rotation=90), side=16)

    assert upright[:, :6].mean() > 240
    assert upright[:, -6:].mean() < 15


def test_a_video_that_breaks_off_gives_the_frames_before(tmp_path):
    whole = save_video(tmp_path / "cut.mkv", fading_in(200), 10)
    whole.write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])

    assert 5 < len(read_frames(whole, side=16)) < 30


@pytest.mark.parametrize("content", [b"", b"not a video" * 100, b"ffconcat version 1.0\nfile other.mp4\n"])
def test_what_is_no_video_gives_no_frames_and_opens_no_other_file(content, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_video(tmp_path / "other.mp4", fading_in(4))
    (tmp_path / "odd.mp4").write_bytes(content)

    assert read_frames(tmp_path / "odd.mp4", side=16) == []
