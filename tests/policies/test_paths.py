import posixpath
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.base.paths import fold, is_valid, parse_path
from policies.refusal import Refusal

pieces = st.sampled_from(["a", "b.py", ".", "..", "", "/", "//", "\\", "é", " ", "\0", "\n", "/srv/app", "-old", "~"])


@given(st.lists(pieces, max_size=8).map("".join) | st.text())
def test_a_parsed_path_is_inside_the_root_and_names_the_same_file(text):
    try:
        path = parse_path(text, roots=["/srv/app"])
    except Refusal:
        return
    assert path == "" or is_valid(path)
    assert parse_path(path) == path
    expected = posixpath.normpath("/" + posixpath.join("/srv/app", text).lstrip("/"))
    assert posixpath.normpath(f"/srv/app/{path}") == expected


@pytest.mark.parametrize("text", ["../marker", "a/../../b", "/srv/app-old/a", "/etc/passwd", "a\0b", "a\nb", "x" * 300])
def test_paths_that_leave_or_mislead_are_refused(text):
    with pytest.raises(Refusal):
        parse_path(text, roots=["/srv/app"])


@given(st.text(st.sampled_from("aAéÉüÜßñ./-")))
def test_folding_ignores_case_and_unicode_form(path):
    assert fold(path) == fold(unicodedata.normalize("NFD", path)) == fold(path.upper())
