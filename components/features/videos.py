"""Frames from a video as people save it, in bounded time and memory."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .pretrained import require

MOST_FRAMES = 48
"""Spread evenly over the video."""
LEAST_GAP_SECONDS = 0.5
SEEK_SECONDS = 4
"""Where frames lie further apart than this, it jumps to the nearest that the codec stores whole."""
MOST_DECODED_PIXELS = 4_000_000_000
"""About a minute of full HD. Counting work, unlike time, gives every machine the same frames."""
MOST_PACKETS = 100_000
OPTIONS = {
    # Playlists and scripts are left out: they would have the decoder open other files and addresses.
    "format_whitelist": "mov,matroska,avi,mpeg,mpegts,mpegvideo,flv,asf,gif",
    "protocol_whitelist": "",
    "max_pixels": str(4096 * 2304),
}

logger = logging.getLogger(__name__)


def read_frames(path: Path, side: int) -> list[NDArray[np.uint8]]:
    """Upright frames of side x side x 3. A video that breaks off gives those before the break."""
    require("av")
    import av

    frames: list[NDArray[np.uint8]] = []
    try:
        with path.open("rb") as file, av.open(file, "r", options=OPTIONS) as video:
            for frame in _sampled(video):
                pixels = frame.to_ndarray(format="rgb24", width=side, height=side, interpolation="AREA")
                frames.append(np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90))))
    except (av.FFmpegError, OSError, IndexError, ValueError) as error:
        logger.warning("Only %d frames of the video %s can be read: %s", len(frames), path, error)
    return frames


def _sampled(video: Any) -> Iterator[Any]:
    stream = video.streams.best("video")
    if stream is None or stream.cctx is None:
        raise ValueError("it has no pictures that can be decoded")
    stream.cctx.options = {"max_pixels": OPTIONS["max_pixels"]}
    start, seconds = (max(time or 0, 0) / 1e6 for time in (video.start_time, video.duration))
    gap = max(seconds / MOST_FRAMES, LEAST_GAP_SECONDS)
    pixels = seconds * float(stream.guessed_rate or 30) * stream.cctx.width * stream.cctx.height
    jumps = gap > SEEK_SECONDS or pixels > MOST_DECODED_PIXELS
    due, taken, decoded, packets, last = start, 0, 0, video.demux(stream), None
    for _ in range(MOST_PACKETS):
        if taken >= MOST_FRAMES or decoded > MOST_DECODED_PIXELS or (packet := next(packets, None)) is None:
            return
        for frame in packet.decode():
            decoded += frame.width * frame.height
            if not jumps and frame.time is not None and frame.time < due:
                continue
            if frame.time is None or frame.time != last:
                yield frame
            due, taken, last = due + gap, taken + 1, frame.time
            if jumps:
                video.seek(int(due * 1e6))
                packets = video.demux(stream)
                break
