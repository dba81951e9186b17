import re

from hypothesis import given
from hypothesis import strategies as st

from gridschool.storage.naming import Job, format_wandb_group, format_wandb_name

VALUES = st.text(max_size=300) | st.floats() | st.none()
SWEPT_VALUES = st.dictionaries(st.text(min_size=1), VALUES, max_size=12)


@given(SWEPT_VALUES)
def test_names_are_valid_for_any_swept_values(swept_values):
    job = Job(7, 120, swept_values)
    assert re.fullmatch(r"007(_[\w.-]+)?", job.directory_name)
    assert len(job.directory_name.encode()) < 255
    assert len(format_wandb_name(job.name)) <= 128
    assert len(format_wandb_group(job.group_label, "abcdef")) <= 128
