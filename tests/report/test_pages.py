"""The pages, in a real browser."""

import base64
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import COLOURS, photo, write_photos

NAMES = ["<b>x</b>", "$x$", "a$b$\\c", "猫\x07", *"456789"]


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    path = (
        shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("needs Chromium")
    )
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def awkward(digits, tmp_path):
    np.savez(tmp_path / "a.npz", X=digits.X_train, y=np.array(NAMES)[digits.y_train])
    return tmp_path / "a.npz"


def words_in_figures(page):
    svgs = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)
    return {
        text for svg in svgs for text in ElementTree.fromstring(base64.b64decode(svg)).itertext()
    }


@pytest.mark.parametrize(
    ("command", "titles"),
    [
        (
            "train",
            [
                "against n_neighbors",
                "templates",
                "layer",
                "loss",
                ": accuracy",
            ],
        ),
        (
            "course",
            [
                "Samples",
                "mean image",
                "Distances",
                "grid",
                "PCA's",
                "Explained",
                "update rule",
                "Slopes",
            ],
        ),
    ],
)
def test_a_page_shows_every_figure_fits_a_phone_and_keeps_names_as_text(
    shoal, awkward, browser, command, titles
):
    assert shoal(command, awkward, "--out", "run")[0] == 0
    assert {"<b>x</b>", "$x$", "a$b$\\c"} <= words_in_figures(
        Path("run/report.html").read_text("utf-8")
    )
    page, requests = browser.new_page(viewport={"width": 375, "height": 700}), []
    page.on("request", lambda request: requests.append(request.url[:4]))
    page.goto(Path("run/report.html").resolve().as_uri())
    images = page.evaluate("[...document.images].map(image => [image.alt, image.naturalWidth])")
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert all(width > 0 for _, width in images)
    assert all(any(title in alt for alt, _ in images) for title in titles)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert (page.locator("b").count(), set(requests) - {"data"}) == (0, {"file"})
    assert "<b>x</b>" in page.inner_text("body")


def test_the_report_of_a_poor_grid_says_what_is_wrong(shoal):
    shoal("tune", "--grid", "learning_rate=1e-6,1e-5", "--grid", "hidden=8,16", "--out", "run")
    page = Path("run/report.html").read_text("utf-8")
    assert "learning rate looks too low" in page
    assert "best learning_rate, 1e-05, is on the edge" in page
    assert "over the grid" in page


def visible_cards(page):
    return page.locator(".explorer .card:visible > p > .name").all_inner_texts()


@pytest.mark.parametrize(("width", "scheme"), [(1366, "light"), (375, "dark")])
def test_a_reader_gets_from_the_verdict_to_a_cells_photos(shoal, browser, width, scheme):
    write_photos(Path("photos/train"), size=(100, 150))
    write_photos(Path("photos/test"), count=3, first=20, size=(100, 150))
    for colour, name in (("blue", "red/a&b.png"), ("blue", "red/c.png"), ("red", "green/d.png")):
        photo(COLOURS[colour], ord(name[-5]), (100, 150)).save(Path("photos/test", name))
    shoal("train", "photos", "--model", "knn", "--features", "pixels", "--out", "run")
    page = browser.new_page(viewport={"width": width, "height": 700}, color_scheme=scheme)
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(Path("run/report.html").resolve().as_uri())
    assert "75.0% of 12 test photos" in page.inner_text("h1")
    assert len(visible_cards(page)) == 3

    page.get_by_label("2: red taken for blue").click()
    assert visible_cards(page) == ["test/red/a&b.png", "test/red/c.png"]
    card = page.locator(".card:visible").first
    assert card.locator("dd").all_inner_texts() == ["red", "blue", "1.00"]
    assert card.locator(".neighbors strong").all_inner_texts() == ["blue"] * 3
    picture = card.locator("img").first
    assert picture.evaluate("image => [image.naturalHeight, image.naturalWidth]") == [100, 150]
    assert picture.bounding_box()["width"] > 200
    assert 0 <= picture.bounding_box()["y"] < 500

    page.get_by_label("1: green taken for red").press("Enter")
    assert visible_cards(page) == ["test/green/d.png"]
    page.keyboard.press("Tab")  # to the link back
    page.keyboard.press("Enter")
    assert len(visible_cards(page)) == 3

    assert not page.get_by_text("Settings:").is_visible()
    page.get_by_text("knn on pixels (saved)").click()
    assert page.get_by_text("Settings:").is_visible()
    assert (page.evaluate("document.documentElement.scrollWidth"), complaints) == (width, [])
