"""The linear family, with one fault each."""

import os
import signal
import socket
from pathlib import Path

from douane.components.families.linear import Linear


class Twin(Linear):
    pass


class Looking(Linear):
    @classmethod
    def fit(cls, dataset, settings, context):
        seen = [Path(photo).read_text() if photo else "no photo" for photo in dataset.train["image"]]
        (context.figures / "seen.txt").write_text("\n".join(seen))
        context.report(0, {"loss": float("nan")})
        return super().fit(dataset, settings, context)


class Broken(Linear):
    cost = 2

    @classmethod
    def fit(cls, dataset, settings, context):
        raise RuntimeError("a fault of its own")


class Unfinishable(Linear):
    cost = 0.5  # So that it wins a tie.

    def finish(self, dataset, context):
        raise RuntimeError("a fault of its own")


class CutOff(Linear):
    cost = 2
    is_down = True

    @classmethod
    def fit(cls, dataset, settings, context):
        if cls.is_down:
            with socket.socket() as unserved:
                unserved.bind(("127.0.0.1", 0))
                socket.create_connection(unserved.getsockname())
        return super().fit(dataset, settings, context)


class Deadly(Linear):
    cost = 2

    @classmethod
    def fit(cls, dataset, settings, context):
        os.kill(os.getpid(), signal.SIGKILL)
