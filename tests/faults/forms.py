"""The short form of these tests, which CI runs, and the long one, which KP_TEST_KILLS=200 asks for."""

import os

import pytest

MOMENTS = int(os.environ.get("KP_TEST_KILLS", "0"))  # to kill a sync at, half on each set-up
LONG = MOMENTS > 0


def short_form_on(setup):
    """For a test that takes `either`. The long form runs it on both."""
    return pytest.mark.parametrize("either", ["local", "remote"] if LONG else [setup], indirect=True)
