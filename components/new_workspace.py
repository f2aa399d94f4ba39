"""Making a workspace from a first file."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import tomlkit

from .data.codes import read_codes
from .data.readings import review_columns
from .data.tables import Table, read_table
from .data.taxonomy import Taxonomy
from .errors import InputError
from .files import replacing, write_durably
from .settings import Settings, default_families

GITIGNORE = """\
# Git keeps the settings, the ledger and DVC's pointers. DVC keeps what they point to.
# Not /data/*: DVC takes that to ignore the folder itself, and then sees none of its pointers.
/*
!/.gitignore
!/.dvc/
!/douane.toml
!/ledger.jsonl
!/taxonomies/
!/templates/
!/data/
/data/?*
!/data/*.dvc
!/models/
/models/*/?*
!/models/*/*.dvc
!/screenings/
/screenings/*/?*
!/screenings/*/*.dvc
"""

DATA = """\
# The settings of a douane workspace. A commented line shows a default or an example.
format = 1

[data]
{id}  # the columns that name a row; a later row with the same id amends it
{date}  # orders the revisions of a row
{cancelled}  # marks a row that removes its id
{photos}  # where photos and videos lie, if not beside the file that names them
{reviews}  # the columns of a second table
# max_bad_share = 0.2  # a batch with more bad rows than this is quarantined

[training]
# budget = "30m"  # the time that one model's families share
"""

MODEL = """
[models.{name}]
{task}  # or "match" for pairs, or "read" for lines of documents
{text}
{image}
{video}
{reviews}  # the column with a product's reviews
{label}  # one column, or the levels of a path
{taxonomy}  # "hs", or a tariff file
{digits}  # longer codes are cut to this
{families}  # these compete; the manual lists the others
# precision = 0.95  # of the answers marked "accepted"

[models.{name}.gate]
# margin = 0.015  # the largest loss of accuracy that counts as no worse
# approval = false  # true makes every promotion wait for a person
"""

EXAMPLES: dict[str, object] = {
    "id": ["declaration", "line"],
    "date": "date",
    "cancelled": {"column": "status", "values": ["cancelled"]},
    "photos": "photos",
    "text": ["description"],
    "image": "photo",
    "video": "video",
    "reviews": "reviews",
    "label": ["code"],
    "taxonomy": "hs",
    "digits": 6,
    "task": "classify",
}
EXAMPLE_REVIEWS = '# reviews = {text = ["review"], stars = "stars"}'
ROWS_SAMPLED = 5000


@dataclass(frozen=True)
class Request:
    source: Path
    text: Sequence[str]
    labels: Sequence[Sequence[str]]
    """One path of columns for each model."""
    taxonomy: str | None = None
    digits: int = 6
    id: Sequence[str] = ()
    date: str | None = None
    image: str | None = None
    task: str = "classify"
    video: str | None = None
    review_file: Path | None = None
    review_text: Sequence[str] = ()
    stars: str | None = None

    @property
    def reviews(self) -> str | None:
        """The column of the products' file that holds reviews, or may."""
        return "reviews" if self.review_file else next(iter(self.review_text), None)


def refuse_taken(root: Path) -> None:
    for name in ("douane.toml", "ledger.jsonl", ".git", ".gitignore", ".dvc"):
        if (root / name).exists():
            raise InputError(
                f"{root} already has {name}, and a workspace needs its own. Choose a new folder."
            )
    if root.is_file():
        raise InputError(f"{root} is a file. Name a folder for the workspace.")


def create_workspace(root: Path, request: Request) -> tuple[Settings, list[str]]:
    """Write `douane.toml` and deliver the first file. Returns the settings, and warnings for the user."""
    refuse_taken(root)
    columns = [*request.text, *(name for path in request.labels for name in path), *request.id]
    columns += filter(None, [request.date, request.image, request.video])
    table = read_table(request.source, [*columns, *(() if request.review_file else request.review_text)])
    tariff = None if request.taxonomy in (None, "hs") else Path(request.taxonomy or "")
    if tariff:
        Taxonomy.load(tariff)

    text = _settings_text(request, table, f"taxonomies/{tariff.name}" if tariff else request.taxonomy)
    settings = Settings.parse(text.encode(), "These options do not fit together")
    if request.review_file:
        read_table(request.review_file, review_columns(settings.data))
        if request.review_file.name == request.source.name:
            raise InputError("The products and their reviews must be two files with different names.")
        _copy(request.review_file, root / "inbox")
    if tariff:
        _copy(tariff, root / "taxonomies")
    _copy(request.source, root / "inbox")
    write_durably(root / ".gitignore", GITIGNORE.encode())
    write_durably(root / "douane.toml", text.encode())
    return settings, _warnings(request, table) if request.task == "classify" else []


def _copy(file: Path, folder: Path) -> None:
    with replacing(folder / file.name) as draft:
        # With its own time, a file that has long been complete is not waited for.
        shutil.copyfile(file, draft)
        os.utime(draft, (file.stat().st_atime, file.stat().st_mtime))


def _lines(**values: object) -> dict[str, str]:
    """Each setting as a line of TOML, or as a commented example if it has no value."""
    return {
        name: f"{'' if value else '# '}{name} = {_inline(value or EXAMPLES[name])}"
        for name, value in values.items()
    }


def _inline(value: object) -> str:
    holder = tomlkit.array()
    holder.append(value)
    return holder.as_string()[1:-1]


def _settings_text(request: Request, table: Table, taxonomy: str | None) -> str:
    photos = str(request.source.resolve().parent) if request.image or request.video else None
    lines = _lines(id=list(request.id), date=request.date, cancelled=None, photos=photos)
    second = {"text": list(request.review_text), **({"stars": request.stars} if request.stars else {})}
    reviews = f"reviews = {_inline(second)}" if request.review_file else EXAMPLE_REVIEWS
    text = DATA.format(reviews=reviews, **lines)
    coded = [path for path in request.labels if len(path) == 1 and _holds_codes(table.column(path[0]))]
    if taxonomy and not coded:
        # The batch's own report will say what is wrong with its codes.
        coded = list(request.labels[-1:])
    for path in request.labels:
        name = re.sub(r"[^\w-]+", "_", path[-1]).strip("_-") or "label"
        lines = _lines(
            text=list(request.text),
            image=request.image,
            video=request.video,
            reviews=request.reviews,
            label=list(path),
            taxonomy=taxonomy if path in coded else None,
            digits=request.digits if taxonomy and path in coded else None,
            task=request.task if request.task != "classify" else None,
        )
        families = default_families(
            {"task": request.task, "video": request.video, "reviews": request.reviews}
        )
        lines["families"] = f"# families = {_inline(families)}"
        text += MODEL.format(name=tomlkit.key(name).as_string(), **lines)
    return text


def _holds_codes(cells: pl.Series) -> bool:
    cells = cells.drop_nulls().head(ROWS_SAMPLED)
    return (read_codes(cells, None)["code"].str.len_bytes() >= 4).sum() > len(cells) / 2


def _warnings(request: Request, table: Table) -> list[str]:
    warnings = []
    for *_, label in request.labels:
        if not request.taxonomy and _holds_codes(table.column(label)):
            warnings.append(
                f'{label!r} looks like tariff codes. If it is, set taxonomy = "hs" in douane.toml: '
                "as plain labels, 0203.29 and 020329 are two classes."
            )
        warnings += [
            f"{name!r} gives {label!r} away: {how}. The model will look better than it is, "
            "unless declarations have that before they are classified."
            for name in request.text
            if (how := _gives_away(table.column(name), table.column(label)))
        ]
    return warnings


def _gives_away(inputs: pl.Series, labels: pl.Series) -> str | None:
    bare = pl.all().str.to_lowercase().str.replace_all(r"[\W_]+", "")
    rows = pl.DataFrame({"input": inputs, "label": labels}).drop_nulls()
    rows = rows.sample(min(rows.height, ROWS_SAMPLED), seed=0).select(bare).filter(pl.col("label") != "")
    classes = rows["label"].n_unique()
    if classes < 2:
        return None
    named = rows.filter(pl.col("input").str.contains(pl.col("label"), literal=True)).height / rows.height
    if named >= 0.8:
        return f"{named:.0%} of its cells contain the label"
    # Such as the tariff's wording of the code: about one value for each label, and always the same one.
    values = rows["input"].n_unique()
    if rows.n_unique() <= 1.02 * values and values <= 1.2 * classes and rows.height >= 2 * values:
        return "each label has its own value there"
    return None
