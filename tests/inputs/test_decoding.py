import io
import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from shoal.inputs.images import PhotoFormat, decode, decode_all

UPRIGHT = np.zeros((16, 24, 3), np.uint8)
UPRIGHT[:8, :8], UPRIGHT[8:, :8] = (255, 0, 0), (0, 0, 255)
# How a camera stores that picture under each EXIF orientation.
STORED = {
    1: UPRIGHT,
    2: UPRIGHT[:, ::-1],
    3: UPRIGHT[::-1, ::-1],
    4: UPRIGHT[::-1],
    5: UPRIGHT.swapaxes(0, 1),
    6: np.rot90(UPRIGHT),
    7: np.rot90(UPRIGHT, 2).swapaxes(0, 1),
    8: np.rot90(UPRIGHT, 3),
}


def saved(image, kind="PNG", **options):
    image.save(out := io.BytesIO(), kind, **options)
    return out.getvalue()


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_each_exif_orientation_comes_out_upright(orientation, kind):
    exif = Image.Exif()
    exif[0x0112] = orientation
    options = {"JPEG": {"quality": 100, "subsampling": 0}, "WEBP": {"lossless": True}}.get(kind, {})
    content = saved(
        Image.fromarray(np.ascontiguousarray(STORED[orientation])), kind, exif=exif, **options
    )
    assert_allclose(decode(content, PhotoFormat((16, 24))), UPRIGHT.astype(int), atol=3)


def test_a_marker_at_row_0_column_1_stays_there():
    pixels = np.zeros((4, 6, 3), np.uint8)
    pixels[0, 1, 2] = 200
    assert_array_equal(decode(saved(Image.fromarray(pixels)), PhotoFormat((4, 6))), pixels)


def hidden_palette():
    image = Image.new("P", (4, 4), 1)
    image.putpalette([0, 0, 0, 10, 20, 30])
    return saved(image, transparency=1)


@pytest.mark.parametrize(
    ("content", "seen"),
    [
        (saved(Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "JPEG"), (255, 0, 0)),
        (saved(Image.new("L", (4, 4), 90)), (90, 90, 90)),
        (saved(Image.new("1", (4, 4), 1)), (255, 255, 255)),
        (saved(Image.new("RGB", (4, 4), (10, 20, 30)).quantize()), (10, 20, 30)),
        (saved(Image.new("I;16", (4, 4), 128 * 257)), (128, 128, 128)),
        (saved(Image.new("F", (4, 4), 0.5), "TIFF"), (128, 128, 128)),
        (saved(Image.new("RGBA", (4, 4), (255, 0, 0, 0))), (255, 255, 255)),
        (saved(Image.new("LA", (4, 4), (0, 128))), (127, 127, 127)),
        (hidden_palette(), (255, 255, 255)),
    ],
    ids=["cmyk", "grey", "1 bit", "palette", "16 bits", "float", "alpha 0", "alpha ½", "hidden"],
)
def test_each_mode_gives_what_a_viewer_shows(content, seen):
    assert_allclose(decode(content, PhotoFormat((2, 2))), np.broadcast_to(seen, (2, 2, 3)), atol=2)


def test_a_large_jpeg_decoded_at_reduced_size_matches_a_full_decode():
    content = saved(Image.fromarray(UPRIGHT).resize((1200, 800)), "JPEG")
    full = Image.open(io.BytesIO(content)).resize((32, 32))
    assert np.abs(decode(content, PhotoFormat((32, 32))) - np.asarray(full, int)).mean() < 1


def test_each_failure_has_its_reason(tmp_path):
    png = saved(Image.new("L", (1, 1)))
    header = b"IHDR" + struct.pack(">II", 90_000, 90_000) + png[24:29]
    files = {
        "cut short": saved(Image.fromarray(UPRIGHT), "JPEG")[:-60],
        "an empty file": b"",
        "not an image": b"%!PS-Adobe-3.0 EPSF-3.0",
        "pip install pillow-heif": b"\0\0\0\x18ftypheic\0\0\0\0mif1heic",
        "the limit is 178,956,970 pixels": png[:12]
        + header
        + struct.pack(">I", zlib.crc32(header))
        + png[33:],
    }
    for reason, content in files.items():
        (tmp_path / "a.jpg").write_bytes(content)
        assert reason in decode_all([tmp_path / "a.jpg"], PhotoFormat((4, 4)))[1][0]


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("mode", ["L", "RGBA", "I;16"])
def test_a_turned_tiff_file_comes_upright_from_its_path(tmp_path, orientation, mode):
    stored = np.ascontiguousarray(STORED[orientation][..., 0])
    image = Image.fromarray(stored * np.uint16(257)) if mode == "I;16" else Image.fromarray(stored)
    image.convert(mode).save(tmp_path / "a.tif", tiffinfo={0x0112: orientation})
    assert_array_equal(decode(tmp_path / "a.tif", PhotoFormat(grey=True)), UPRIGHT[..., :1])


@pytest.mark.filterwarnings("ignore::UserWarning")  # Pillow's, on what it passes over
@pytest.mark.parametrize(
    ("entries", "orientation"),
    [
        (struct.pack("<HHI4sHHI4s", 274, 3, 1, b"\6", 282, 2, 3, b"72") + bytes(4), 6),
        (struct.pack("<HHI4s", 274, 3, 1, b"\x63") + b"cut", 1),
        (b"\xff" * 9, 1),
    ],
)
def test_damaged_exif_costs_no_photo(entries, orientation):
    image = Image.fromarray(np.ascontiguousarray(STORED[orientation]))
    exif = b"Exif\0\0II*\0\x08\0\0\0\2\0" + entries
    content = saved(image, "JPEG", exif=exif, quality=100, subsampling=0)
    assert_allclose(decode(content, PhotoFormat()), UPRIGHT.astype(int), atol=3)
