from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from knowledge_pipeline.model.access import Access, held_by

NAMES = ["a", "b", "c"]
CALLERS = [held_by(names) for size in range(4) for names in combinations(NAMES, size)]
ACCESS = st.builds(Access.of, st.sets(st.sampled_from([*NAMES, "everyone"])), st.sets(st.sampled_from(NAMES)))


@given(ACCESS, ACCESS)
def test_narrowing_admits_nobody_whom_either_refuses(one, other):
    both = one.narrowed_to(other)
    assert both.is_within(one)
    assert both.is_within(other)
    assert all(one.permits(caller) and other.permits(caller) for caller in CALLERS if both.permits(caller))


@given(ACCESS, ACCESS)
def test_within_means_that_no_caller_gains(one, other):
    assert not one.is_within(other) or all(other.permits(caller) for caller in CALLERS if one.permits(caller))
