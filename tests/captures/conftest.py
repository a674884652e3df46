from itertools import count

import pytest


@pytest.fixture
def saved(tmp_path):
    """Saves content under a name that says nothing of its format."""
    numbers = count(1)

    def save(content):
        path = tmp_path / f"capture{next(numbers)}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
