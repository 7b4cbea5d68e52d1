from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.rules.patterns import PatternSet, normalize_pattern

names = st.text("abA.+", min_size=1, max_size=3)
segments = st.just("**") | st.text("abA.+*?", min_size=1, max_size=3).filter(lambda text: "**" not in text)
paths = st.lists(names, min_size=1, max_size=4)
patterns = st.lists(segments, min_size=1, max_size=4)


def reference_match(pattern, path):
    """Returns whether the pattern matches the path, by plain recursion. Both are lists of segments."""
    if not pattern or not path:
        return not pattern and not path
    if pattern[0] == "**":
        return len(pattern) == 1 or reference_match(pattern[1:], path) or reference_match(pattern, path[1:])
    return fnmatchcase(path[0], pattern[0]) and reference_match(pattern[1:], path[1:])


@given(patterns, paths)
def test_an_include_matches_as_a_plain_recursive_matcher_does(pattern, path):
    assert bool(PatternSet(["/".join(pattern)]).match("/".join(path))) == reference_match(pattern, path)


@given(patterns, paths)
def test_an_exclude_ignores_case_and_covers_what_is_beneath(pattern, path):
    lower_pattern = [segment.lower() for segment in pattern]
    lower_path = [name.lower() for name in path]
    expected = any(reference_match(lower_pattern, lower_path[:end]) for end in range(1, len(path) + 1))
    assert bool(PatternSet(["/".join(pattern)], denies=True).match("/".join(path))) == expected


@given(st.text(max_size=12), st.booleans())
def test_any_text_is_a_pattern_or_has_a_stated_problem(text, denies):
    try:
        stored = normalize_pattern(text, denies=denies)
    except ValueError as problem:
        assert str(problem)
    else:
        assert PatternSet([stored], denies=denies).match("zz/zz/zz") in (None, stored)


@pytest.mark.parametrize("pattern", ["/src", "a/../b", "a**", "!a", "*.{js,ts}", "a\\b", " a", ""])
def test_syntax_from_other_tools_is_refused(pattern):
    with pytest.raises(ValueError):
        normalize_pattern(pattern)
