import sys
import unicodedata

import pytest

from shoal.text import inert

REORDERING = {"LRE", "RLE", "PDF", "LRO", "RLO", "LRI", "RLI", "FSI", "PDI"}


def test_whatever_reorders_or_ends_a_line_is_spelt_out():
    characters = map(chr, range(sys.maxunicode + 1))
    harmful = [
        each
        for each in characters
        if unicodedata.bidirectional(each) in REORDERING or f"a{each}b".splitlines()[1:]
    ]
    assert "\u202e" in harmful
    for each in harmful:
        assert inert(f"a{each}b") == ascii(f"a{each}b")[1:-1]


@pytest.mark.parametrize(
    "text",
    [
        "\u05d7\u05ea\u05d5\u05dc\u200f",  # Hebrew, with a right-to-left mark
        "\u06af\u0631\u0628\u0647\u200c\u0647\u0627",  # Persian, with a non-joiner
        "\U0001f408\u200d\u2b1b",  # an emoji that a joiner holds together
    ],
)
def test_right_to_left_text_and_joiners_are_left_alone(text):
    assert inert(text) == text
