"""A small synthetic form: as a fillable PDF, and as a scan of one."""

import io
from random import Random

import numpy as np
import pypdfium2 as pdfium
from PIL import Image, ImageFilter
from reportlab.pdfgen.canvas import Canvas

WIDTH, HEIGHT = 595, 842
ENTRIES = {
    "container": "MSKU9070323",
    "country_of_origin": "France",
    "goods": "Frozen pork loin",
    "net_weight": "1.250,5 kg",
    "gross_weight": "1310",
    "issue_date": "25/03/2026",
}
VALUES = ENTRIES | {"country_of_origin": "FR", "net_weight": "1250.5", "issue_date": "2026-03-25"}
WORDS = [
    "consignment",
    "inspected",
    "under",
    "the",
    "regulation",
    "by",
    "an",
    "official",
    "who",
    "signs",
    "below",
    "for",
    "export",
]


def form(path, entries=None, printed=None, edition=0, password=None):
    """`entries` are typed into its fields. `printed` is hidden under a patch that shows other text."""
    draw, page = Random(edition), Canvas(str(path), (WIDTH, HEIGHT), encrypt=password)
    for row, name in enumerate(ENTRIES):
        top = HEIGHT - 60 - 125 * row
        page.setFont("Times-Roman", 12)
        for line in range(4):
            page.drawString(40, top - 16 * line, " ".join(draw.choices(WORDS, k=14)).capitalize()[:100])
        page.drawString(40, top - 88, name.replace("_", " ").title())
        if name in (printed or {}):
            hidden, shown = printed[name]
            page.drawString(205, top - 88, hidden)
            page.setFillGray(1)
            page.rect(200, top - 95, 250, 22, fill=1)
            page.setFillGray(0)
            _outline(page, shown, 205, top - 92)
        else:
            value = (entries or {}).get(name, "")
            page.acroForm.textfield(value, name=name, x=200, y=top - 95, width=250, height=22, fontSize=11)
    page.showPage()
    page.save()
    return path


def _outline(page, text, x, y):
    """As a picture, which adds nothing to the text layer."""
    from reportlab.lib.utils import ImageReader

    stamp = Canvas(saved := io.BytesIO(), (200, 16))
    stamp.drawString(0, 4, text)
    stamp.save()
    page.drawImage(ImageReader(pdfium.PdfDocument(saved)[0].render(scale=4).to_pil()), x, y, 200, 16)


def scan(pdf, angle=1.5):
    document = pdfium.PdfDocument(pdf)
    document.init_forms()
    page = document[0].render(scale=2.6).to_pil().convert("L")
    turned = page.rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor=255)
    blurred = np.asarray(turned.filter(ImageFilter.GaussianBlur(0.6)))
    noise = np.random.default_rng(0).normal(-10, 4, blurred.shape)
    return Image.fromarray((blurred + noise).clip(0, 255).astype(np.uint8))
