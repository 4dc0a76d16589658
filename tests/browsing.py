"""Shared by the tests of pages."""

import re


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")


def assert_fits(page):
    for width in (1280, 375):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def _luminance(colour):
    shares = (int(part) / 255 for part in re.findall(r"\d+", colour)[:3])
    linear = (v / 12.92 if v <= 0.04045 else ((v + 0.055) / 1.055) ** 2.4 for v in shares)
    return sum(weight * v for weight, v in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


def assert_readable(page, scheme):
    """The page is of that scheme, and each colour of text has a contrast of 4.5 against it."""
    page.emulate_media(color_scheme=scheme)
    ground = _luminance(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert (ground < 0.5) == (scheme == "dark")
    colours = page.evaluate(
        """[...new Set([...document.querySelectorAll('p, a, td, .badge, text')].map(
            one => getComputedStyle(one)[one.matches('text') ? 'fill' : 'color']))]"""
    )
    for colour in colours:
        darker, lighter = sorted((ground, _luminance(colour)))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, colour
