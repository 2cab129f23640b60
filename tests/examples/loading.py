"""An example's text, with a test's own addresses in it."""

from support import ROOT


def example(file, changes):
    text = (ROOT / "examples" / file).read_text()
    for old, new in changes.items():
        assert old in text, f"{file} no longer has {old}"
        text = text.replace(old, new)
    return text
