import pytest

from live.live_kit import serving


@pytest.fixture(scope="session")
def origin():
    with serving() as url:
        yield url


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
