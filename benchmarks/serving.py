"""`douane serve` beside `mlflow models serve`, and `douane predict` beside the bare model.

python -m benchmarks.serving [--set NAME] [--workspace DIR] [--only http|file] [--seconds S] [--rows N]

Both servers run on loopback with their defaults, on the same linear model, and are loaded in turns.
"""

import argparse
import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import polars as pl
import psutil
import uvloop

from benchmarks.sets import RESULTS, SETS
from douane.components.serving.answers import load_model
from douane.components.workspace import Workspace

PROGRAMS = Path(sys.executable).parent
CLIENTS = (1, 8, 32)
ROUNDS = 3
CHUNK_ROWS = 50_000

Record = dict[str, Any]


@contextmanager
def server(*command: object, **environment: str) -> Iterator[int]:
    """Run a server on a free port until the block ends."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = psutil.Popen(
        [*map(str, command), "--host", "127.0.0.1", "--port", str(port)],
        env=os.environ | {"PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"} | environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        while process.poll() is None:
            try:
                httpx.get(f"http://127.0.0.1:{port}/ping", trust_env=False, verify=False).raise_for_status()
                break
            except httpx.HTTPError:
                time.sleep(0.2)
        else:
            raise RuntimeError(f"This did not start: {' '.join(process.args)}")
        yield port
    finally:
        family = [*process.children(recursive=True), process] if process.poll() is None else []
        for member in family:
            member.terminate()
        psutil.wait_procs(family, timeout=10)


async def load(port: int, bodies: list[bytes], clients: int, seconds: float) -> list[float]:
    """Each client asks again as soon as it has an answer. Bare sockets leave the cores to the server."""
    head = f"POST /invocations HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nContent-Type: application/json\r\n"
    requests = cycle([f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body for body in bodies])
    latencies: list[float] = []
    end = time.perf_counter() + seconds

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (started := time.perf_counter()) < end:
            writer.write(next(requests))
            headers = (await reader.readuntil(b"\r\n\r\n")).lower()
            reply = await reader.readexactly(int(headers.partition(b"content-length:")[2].split()[0]))
            if not headers.startswith(b"http/1.1 200"):
                raise RuntimeError(reply.decode())
            latencies.append(time.perf_counter() - started)
        writer.close()

    async with asyncio.timeout(seconds + 60):
        await asyncio.gather(*(client() for _ in range(clients)))
    return latencies


def over_http(workspace: Workspace, texts: pl.Series, seconds: float) -> list[Record]:
    name = workspace.model_name(None)
    rows = [{texts.name: text} for text in texts]
    bodies = [json.dumps({"dataframe_records": [row]}).encode() for row in rows]
    peer = [
        PROGRAMS / "mlflow",
        "models",
        "serve",
        "-m",
        f"models:/{name}@champion",
        "--env-manager",
        "local",
    ]
    with (
        server(PROGRAMS / "douane", "-C", workspace.root, "serve") as ours,
        server(*peer, MLFLOW_TRACKING_URI=f"sqlite:///{workspace.root}/mlflow.db") as theirs,
    ):
        ports = {"douane serve": ours, "mlflow models serve": theirs}
        _check_agreement(rows[:500], ours, theirs)
        for port in ports.values():
            uvloop.run(load(port, bodies, max(CLIENTS), 1))
        records = []
        for clients in CLIENTS:
            latencies: dict[str, list[float]] = {name: [] for name in ports}
            elapsed = dict.fromkeys(ports, 0.0)
            for _ in range(ROUNDS):
                for name, port in ports.items():
                    started = time.perf_counter()
                    latencies[name] += uvloop.run(load(port, bodies, clients, seconds / ROUNDS))
                    elapsed[name] += time.perf_counter() - started
            records += [
                {
                    "server": name,
                    "clients": clients,
                    "requests_per_second": round(len(taken) / elapsed[name]),
                    "median_ms": round(1000 * float(np.median(taken)), 1),
                    "p99_ms": round(1000 * float(np.percentile(taken, 99)), 1),
                }
                for name, taken in latencies.items()
            ]
    return records


def _check_agreement(rows: list[Record], *ports: int) -> None:
    ours, theirs = (
        httpx.post(
            f"http://127.0.0.1:{port}/invocations",
            json={"dataframe_records": rows},
            trust_env=False,
            timeout=60,
        ).json()["predictions"]
        for port in ports
    )
    if any(a[name] != b[name] for a, b in zip(ours, theirs, strict=True) for name in ("predicted", "status")):
        raise RuntimeError("The two servers gave different answers.")


def from_file(workspace: Workspace, texts: pl.Series, count: int, folder: Path) -> Record:
    """The bare model only ranks rows in memory. `predict` also starts, reads, calibrates, logs and writes."""
    name, file, out = workspace.model_name(None), folder / "rows.csv", folder / "answers.csv"
    rows = pl.DataFrame({"id": range(count), texts.name: texts.sample(count, with_replacement=True, seed=0)})
    rows.write_csv(file)
    model = load_model(workspace, workspace.history().champion(name))
    inputs = rows.select(text=texts.name)
    model.assess(inputs.head(CHUNK_ROWS // 10))

    started, cpu_before = time.perf_counter(), time.process_time()
    for chunk in inputs.iter_slices(CHUNK_ROWS):
        model.family.predict(chunk)
    bare = _pace(count, time.perf_counter() - started, time.process_time() - cpu_before)

    command = [PROGRAMS / "douane", "-C", workspace.root, "predict", file, "--out", out]
    whole = _measure(command, count)
    rows.head(count // 4).write_csv(file)
    return {"bare model": bare, "predict": whole, "predict, a quarter": _measure(command, count // 4)}


def _pace(rows: int, seconds: float, cpu_seconds: float) -> Record:
    return {"rows": rows, "rows_per_second": round(rows / seconds), "cpu_seconds": round(cpu_seconds, 1)}


def _measure(command: list[Any], rows: int) -> Record:
    """From the start of the process to its end."""
    started, peak, before = time.perf_counter(), 0, os.times()
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    if process.returncode:
        raise RuntimeError(f"{command} failed.")
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return _pace(rows, time.perf_counter() - started, cpu) | {"peak_megabytes": round(peak / 1e6)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=SETS, default="kcs-rulings")
    parser.add_argument(
        "--workspace", type=Path, help="Keep the trained workspace here, or use the one there."
    )
    parser.add_argument("--only", choices=["http", "file"])
    parser.add_argument("--seconds", type=float, default=6, help="For each server and number of clients.")
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    labelled = SETS[arguments.set]
    texts = labelled.test_rows()["text"].alias(labelled.text)

    results: Record = {"set": labelled.name, "load_average_before": round(os.getloadavg()[0], 1)}
    with tempfile.TemporaryDirectory() as folder:
        root = arguments.workspace or Path(folder, "workspace")
        if not root.exists():
            subprocess.run([PROGRAMS / "douane", "init", root, *labelled.init_arguments()], check=True)
            subprocess.run([PROGRAMS / "douane", "-C", root, "retrain"], check=True)
        if arguments.only != "file":
            results["http"] = over_http(Workspace(root), texts, arguments.seconds)
        if arguments.only != "http":
            results["file"] = from_file(Workspace(root), texts, arguments.rows, Path(folder))
    print(report := json.dumps(results, indent=2))
    if not arguments.only:
        RESULTS.mkdir(exist_ok=True)
        (RESULTS / "serving.json").write_text(report + "\n")


if __name__ == "__main__":
    main()
