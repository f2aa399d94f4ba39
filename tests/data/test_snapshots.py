import shutil
import subprocess
import sys

from tests.site import declarations


def test_a_snapshot_reads_no_other_pointer_and_dvc_can_restore_it(trained):
    # DVC's own `add` would stop at this one.
    unreadable = trained.root / "data" / "unreadable.dvc"
    unreadable.write_text("outs: [")

    [receipt] = trained("ingest", trained.file(declarations(50, seed=1)))

    unreadable.unlink()
    folder = trained.workspace.batch_folder(receipt["batch"])
    original = (folder / "original" / "rows.csv").read_bytes()
    shutil.rmtree(folder)
    subprocess.run(
        [sys.executable, "-m", "dvc", "checkout", "-q", f"{folder}.dvc"], cwd=trained.root, check=True
    )
    assert (folder / "original" / "rows.csv").read_bytes() == original
    assert not subprocess.check_output(["git", "status", "--short"], cwd=trained.root)
