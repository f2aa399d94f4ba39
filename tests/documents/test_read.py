"""`douane template draft` and `douane read`, outside any workspace."""

import json
import shutil

import cv2
import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageFilter

from douane.app.cli import main
from douane.components.documents.lines import find_regions
from tests.documents.forms import ENTRIES, VALUES, form, scan
from tests.shared import DATA, needs_shared_data


def douane(*arguments):
    try:
        main(list(map(str, arguments)))
    except SystemExit as exit:
        return exit.code
    return 0


@pytest.fixture(scope="module")
def templates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("templates")
    drafted = folder / "permit.toml"
    assert douane("template", "draft", form(folder / "blank.pdf"), "--out", drafted) == 0
    drafted.write_text(
        drafted.read_text().replace("net_weight = {", 'net_weight = {at_most = "gross_weight", ')
    )
    return folder


@pytest.fixture
def read(templates, tmp_path):
    def documents(*files):
        assert douane("read", *files, "--templates", templates, "--out", tmp_path / "out.json") == 0
        return json.loads((tmp_path / "out.json").read_text())

    return documents


def column(document, key):
    return {name: found[key] for name, found in document["fields"].items()}


def test_a_draft_is_drawn_and_never_overwritten(templates, capsys):
    before = (templates / "permit.toml").read_text()

    assert douane("template", "draft", templates / "blank.pdf", "--out", templates / "permit.toml") == 2

    assert "must be a new .toml file" in capsys.readouterr().err
    assert (templates / "permit.toml").read_text() == before
    assert max(Image.open(templates / "permit-1.png").size) > 1000


@pytest.mark.parametrize("angle", [None, 1.5, 91, 178])
def test_a_form_reads_alike_as_a_pdf_and_as_a_crooked_scan(read, tmp_path, angle):
    file = form(tmp_path / "filled.pdf", ENTRIES)
    if angle:
        scan(file, angle).save(file := tmp_path / "scan.jpg", quality=85)

    [document] = read(file)

    assert (document["template"], document["status"]) == ("permit", "read")
    assert column(document, "value") == VALUES
    assert set(column(document, "status").values()) == {"Valid"}
    assert document["fields"]["country_of_origin"]["rule"] == "country"


@needs_shared_data
def test_a_dim_scan_of_a_faintly_ruled_form_is_known(read, tmp_path):
    bright = scan(DATA / "trade-docs" / "health-uk-dairy-australia.pdf")
    bright.filter(ImageFilter.GaussianBlur(2.8)).point(lambda grey: grey // 3).save(tmp_path / "dim.png")

    [document] = read(tmp_path / "dim.png")

    assert document["template"] == "uk-dairy-australia"


def test_a_faint_digit_at_the_start_of_a_line_is_not_cut_off():
    page = np.full((100, 400), 255, np.uint8)
    cv2.putText(page, "720", (60, 60), cv2.FONT_HERSHEY_SIMPLEX, 1, 0, 2)
    first = np.flatnonzero(page.min(axis=0) < 128)[0]
    for row in range(0, 100, 7):
        page[row : row + 3, : first + 17] = 255

    [region] = find_regions(page, [(10, 5, 130, 30)])

    assert region.lines[0].box[0] <= first + 2


def test_print_that_differs_from_the_text_layer_is_flagged(read, tmp_path):
    [document] = read(form(tmp_path / "forged.pdf", ENTRIES, printed={"gross_weight": ("1310", "9999")}))

    found = document["fields"]["gross_weight"]
    assert (found["raw"], found["status"]) == ("9999", "Mismatch")
    assert "1310" in found["rule"]


def test_a_table_passes_on_valid_fields_only(templates, tmp_path):
    faulty = ENTRIES | {"container": "MSKU9070324", "gross_weight": "1000", "issue_date": ""}
    options = ["--templates", templates, "--out", tmp_path / "out.csv", "--draw", tmp_path / "drawn"]

    assert douane("read", form(tmp_path / "faulty.pdf", faulty), *options) == 0

    [row] = pl.read_csv(tmp_path / "out.csv", infer_schema=False).to_dicts()
    assert {name: row[name] for name in ENTRIES if row[name]} == {
        "country_of_origin": "FR",
        "goods": ENTRIES["goods"],
    }
    assert "net_weight is over gross_weight" in row["problems"]
    assert "MSKU9070324" in row["problems"]
    assert "issue_date" not in row["problems"]
    assert [path.name for path in (tmp_path / "drawn").iterdir()] == ["1-faulty-1.png"]


def test_each_bad_file_or_page_gets_a_status_and_the_others_go_on(read, tmp_path):
    good = form(tmp_path / "good.pdf", ENTRIES)
    (tmp_path / "broken.pdf").write_bytes(good.read_bytes()[:300])
    pages = [Image.new("L", (1200, 1700), 250), scan(good), scan(good)]
    scan(form(tmp_path / "other.pdf", edition=1)).save(
        tmp_path / "fax.tif", save_all=True, append_images=pages
    )

    documents = read(
        form(tmp_path / "locked.pdf", password="secret"), tmp_path / "broken.pdf", tmp_path / "fax.tif"
    )

    assert [(document["status"], document["pages"]) for document in documents] == [
        ("locked", []),
        ("broken", []),
        ("unknown template", [1]),
        ("blank", [2]),
        ("read", [3]),
        ("read", [4]),
    ]


def test_a_document_without_a_layout_is_known_and_read_by_its_text(tmp_path):
    (tmp_path / "note.toml").write_text(
        "text = ['Gross Weight']\n[fields]\ngross = { pattern = 'gross weight\\W*(\\d+)', is = 'weight' }"
    )
    scan(form(tmp_path / "filled.pdf", ENTRIES), angle=0.2).save(tmp_path / "scan.png")

    assert douane("read", tmp_path / "scan.png", "--templates", tmp_path, "--out", tmp_path / "out.csv") == 0

    assert pl.read_csv(tmp_path / "out.csv").select("template", "gross").row(0) == ("note", 1310)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('is = "country"', 'is = "cuntry"', "'country'"),
        ('"gross_weight", ', '"gros_weight", ', "'gross_weight'"),
        ('is = "date"', 'rule = "no-such"', "is no rule"),
        ('is = "date"', 'pattern = "("', "no regular expression"),
        ("permit.npz", "gone.npz", "cannot be read"),
    ],
)
def test_a_mistake_in_a_template_is_named(templates, tmp_path, capsys, old, new, message):
    folder = shutil.copytree(templates, tmp_path / "templates")
    (folder / "permit.toml").write_text((folder / "permit.toml").read_text().replace(old, new))

    assert douane("read", folder / "blank.pdf", "--templates", folder, "--out", tmp_path / "out.csv") == 2

    assert message in capsys.readouterr().err


@needs_shared_data
def test_the_templates_that_ship_know_their_own_forms_and_no_others(read):
    expected = {"phyto-uk-qr": "uk-phytosanitary", "phyto-spain-image-only": None}

    documents = read(*(DATA / "trade-docs" / f"{name}.pdf" for name in expected))

    assert [document["template"] for document in documents if 1 in document["pages"]] == [*expected.values()]
