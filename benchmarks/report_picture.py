"""The README's picture of a report: python -m benchmarks.report_picture. It needs Chromium."""

import io
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from benchmarks.page import PAGE
from shoal.cli import main

WIDTH = 1240


def draw() -> None:
    """From the top of the page to the end of its first cards, on the bundled digits."""
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        assert main(["train", "digits", "--model", "softmax", "--out", folder]) == 0
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 800})
        page.goto(Path(folder, "report.html").as_uri())
        card = page.locator(".card").first.bounding_box()
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": card["y"] + card["height"] + 10}
        shot = Image.open(io.BytesIO(page.screenshot(clip=clip, full_page=True)))
    few_colours = shot.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    few_colours.save(PAGE.with_name("images") / "report.png", optimize=True)


if __name__ == "__main__":
    draw()
