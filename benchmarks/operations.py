"""How quickly `douane up` reacts, and what a snapshot costs: `python -m benchmarks.operations`."""

import os
import shutil
import tempfile
import time
from datetime import datetime
from pathlib import Path

import psutil

from douane.components.data.snapshots import take_snapshot
from tests.site import Site, declarations
from tests.unattended import Up, own_environment

POINTERS = 1000


def reactions(site: Site) -> None:
    started = time.time()
    up = Up(site, own_environment()).start()
    try:
        print(f"up prints its addresses after {time.time() - started:.1f} s")
        up.wait_for_version(1)
        up.at_rest()
        declarations(200, seed=1).write_csv(site.root / "inbox" / "lone.csv")
        written = time.time()
        up.wait_for_version(2)
        running = datetime.fromisoformat(up.at_rest()[-1]["start_time"]).timestamp()
        print(f"a lone file's run is Running after {running - written:.1f} s")

        [deployment] = up.prefect("deployments/filter")
        started = time.time()
        up.prefect(f"deployments/{deployment['id']}/create_flow_run")
        up.until(lambda: up.log().count(" is done.") == 3)
        print(f"a run with nothing new takes {time.time() - started:.1f} s")

        processes = psutil.Process(up.process.pid).children()
        before = sum(sum(process.cpu_times()[:2]) for process in processes)
        time.sleep(10)
        share = (sum(sum(process.cpu_times()[:2]) for process in processes) - before) / 10
        megabytes = sum(process.memory_info().rss for process in processes) / 1e6
        print(f"at rest it takes {share:.0%} of a core and {megabytes:.0f} MB")
    finally:
        up.stop()


def snapshots(site: Site) -> None:
    from douane.components.data.batches import ingest

    for seed, others in enumerate((0, 0, POINTERS), start=2):  # The first pays for the imports.
        pointer = next(site.root.glob("data/*.dvc"))
        for number in range(others):
            shutil.copyfile(pointer, pointer.with_name(f"copy-{number}.dvc"))
        ingest(site.workspace, [site.file(declarations(200, seed=seed))])
        started = time.process_time()
        take_snapshot(site.workspace)
        print(
            f"a snapshot beside {others:,} more pointers takes {time.process_time() - started:.2f} s of CPU"
        )


if __name__ == "__main__":
    print(f"load average {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder) / "workspace")
        site.init(declarations(2000))
        reactions(site)
        snapshots(site)
