"""The examples in the manual."""

import contextlib
import io

import pytest
from conftest import REPOSITORY


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_each_example_prints_what_the_page_says(page):
    blocks = [block.split("\n", 1) for block in (REPOSITORY / page).read_text().split("```")[1::2]]
    names = {}
    for (language, code), (next_language, text) in zip(blocks, [*blocks[1:], ("", "")], strict=True):
        if language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(code, names)  # noqa: S102
            assert printed.getvalue() == (text if next_language == "text" else ""), code
    assert "run" in names
