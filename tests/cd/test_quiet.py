"""The libraries' warnings at import are hidden, and the user's own filters are left alone."""

import warnings

import pytest
from support import python

from abn_drift.cd.quiet import ignoring_library_warnings


def warn_from(module):
    warnings.warn_explicit(f"from {module}", FutureWarning, "file.py", 1, module)


def test_only_other_packages_are_silenced_and_only_inside_the_block(recwarn):
    with ignoring_library_warnings():
        warn_from("torch.jit")
        warn_from("abn_drift.cd")
    warn_from("keras")
    assert [str(each.message) for each in recwarn] == ["from abn_drift.cd", "from keras"]


def test_the_users_filters_stay_and_so_do_those_that_a_library_adds():
    before = list(warnings.filters)
    with ignoring_library_warnings():
        warnings.filterwarnings("ignore", "of a library")
    assert warnings.filters[0][1].pattern == "of a library"
    assert warnings.filters[1:] == before


@pytest.mark.slow
def test_importing_a_detector_gives_no_warning():
    python(
        "import warnings\n"
        "with warnings.catch_warnings(record=True) as caught:\n"
        "    from abn_drift import ABNDrift\n"
        "assert not caught, [str(each.message) for each in caught]"
    )
