"""The page and the API's pages, in a real browser."""

from tests.service.browser import MARKUP, browsing
from tests.service.running import serving

TOKEN = "a-token-for-the-tests"


def test_a_person_gets_an_explained_answer_and_markup_stays_text(broker):
    with serving(broker, precedents=True, token=TOKEN) as client, browsing(str(client.base_url)) as visit:
        page = visit.page

        def classify(text):
            page.get_by_label("Text").fill(text)
            page.get_by_role("button", name="Classify").click()
            page.wait_for_selector("#answer:visible, #problem:visible")
            return page.inner_text("body")

        page.goto("/")
        page.get_by_label("Access token").fill(TOKEN)
        page.get_by_role("button", name="Unlock").click()
        page.get_by_label("What to predict").select_option("code")
        page.get_by_label("Importer").fill("Leaf")
        page.get_by_label("Photo").set_input_files(broker.files / "photo.png")
        assert "% confidence" in classify(f"green tea {MARKUP}")
        assert page.locator("#path b").all_inner_texts() == ["09", "0902", "090210"]
        assert "Tea, green" in page.inner_text("#path")
        assert page.locator("#alternatives li").count() == 2
        assert page.inner_text("#precedents td") == f"green tea {MARKUP}"
        assert page.locator("img, #precedents b").count() == 0

        page.get_by_label("What to predict").select_option("kind")
        assert "Accepted." in classify("leather shoes loafers")
        assert page.locator("#path b").all_inner_texts() == ["공산품", "> shoes"]
        assert "Needs review." in classify("parts")
        page.get_by_label("Photo").set_input_files(broker.files / "first.csv")
        assert "photo in row 1 is damaged" in classify("green tea")

        page.goto("/docs")
        page.get_by_text("/v1/predict").wait_for()
        assert visit.outside == visit.dialogs == []
