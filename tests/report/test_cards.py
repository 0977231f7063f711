"""Cards, their pictures, and advice."""

import base64
import io
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from shoal.data.rows import Rows
from shoal.inputs.images import ORIENTATION, PhotoFormat
from shoal.inputs.photos import Photos
from shoal.inputs.spec import InputSpec
from shoal.report.cards import Card, Example, group_card, outlier_card, suspect_card
from shoal.report.page import Section, render
from shoal.report.thumbnails import thumbnails

CLASSES = np.array(["cat", "dog"])


def photo_rows(*files):
    source, count = Photos(files, PhotoFormat((32, 32))), len(files)
    names = [file.name for file in files]
    spec = InputSpec((32, 32, 3))
    return Rows(source, spec, np.arange(count), np.arange(count) % 2, CLASSES, ids=names)


def picture_of(rows):
    (found,) = thumbnails([Card([Example(rows, 0)])]).values()
    content = base64.b64decode(found.source.partition(",")[2])
    return np.asarray(Image.open(io.BytesIO(content))), found.crisp


def test_a_photo_is_shown_from_its_file_upright_and_in_proportion(tmp_path):
    stored = np.zeros((1000, 2000, 3), np.uint8)
    stored[:, :1000, 0] = 255
    exif = Image.Exif()
    exif[ORIENTATION] = 6  # the left edge is the top
    Image.fromarray(stored).save(tmp_path / "a.jpg", exif=exif)
    shown, crisp = picture_of(photo_rows(tmp_path / "a.jpg"))
    assert (shown.shape, crisp) == ((448, 224, 3), False)
    assert_allclose(shown[[100, 350], 100], [[255, 0, 0], [0, 0, 0]], atol=4)


@pytest.mark.parametrize(("black", "white"), [(0, 1), (0, 255), (0, 4095), (-2, 2)])
def test_a_small_image_keeps_every_pixel_whatever_its_scale(black, white):
    pixels = np.arange(256).reshape(1, 16, 16)
    rows = Rows.of(black + pixels / 255 * (white - black), np.array([0]), CLASSES)
    shown, crisp = picture_of(rows)
    assert_array_equal(shown, pixels[0])
    assert crisp


def test_a_photo_that_has_gone_leaves_its_card(tmp_path):
    card = Card([Example(photo_rows(tmp_path / "gone.jpg"), 0)])
    page = render("", "", [Section("", cards=[card])])
    assert all(part in page for part in ("gone.jpg", "No picture"))


def test_every_use_of_a_picture_counts_towards_the_budget():
    noise = np.random.default_rng(0).integers(0, 256, (4, 200, 200, 3), np.uint8)
    rows = Rows.of(noise, np.zeros(4, int), CLASSES)
    first, *others = (Example(rows, row) for row in range(4))
    found = thumbnails([Card([first], neighbors=others)] * 10, budget=100_000)
    assert 50_000 < 10 * sum(len(each.source) for each in found.values()) <= 100_000


def test_a_tables_card_leads_with_the_column_that_speaks_for_the_other_class():
    y = np.arange(200) % 2
    X = np.random.default_rng(0).standard_normal((200, 8)) * 100
    X[:, 6] = 1 + 2 * y
    X[0, 6] = 3.25
    rows = replace(Rows.of(X, y, CLASSES), spec=InputSpec((8,), columns=tuple("abcdefgh")))
    for card in (suspect_card(Example(rows, 0), "dog"), outlier_card(Example(rows, 0))):
        assert card.values.rows[0][:3] == ("g", "3.25", "1")
    assert "median of dog" in render(
        "", "", [Section("", cards=[suspect_card(Example(rows, 0), "dog")])]
    )


def test_a_large_group_says_how_many_are_not_shown():
    rows = Rows.of(np.zeros((9, 4, 4)), np.zeros(9, int), CLASSES)
    card = group_card("Copies", [Example(rows, row, "in test") for row in range(9)])
    page = render("", "", [Section("", folded=[Section("", cards=[card])])])
    assert (page.count("<img"), page.count("in test"), "3 more" in page) == (6, 6, True)
