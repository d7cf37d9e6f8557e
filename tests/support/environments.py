"""The Python environments besides the tests' own: Paddle's, and one for each optimum package."""

from support.command import CACHE

MARK = "other_environment"
running_test = None


def require_mark():
    """`make test` installs none of them, so it has to know which tests to leave out."""
    is_marked = running_test is None or running_test.get_closest_marker(MARK)
    assert is_marked, f"this test needs the mark {MARK}"


def python_of(name):
    return CACHE / f"python/{name}/bin/python"
