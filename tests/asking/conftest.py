import pytest

from tests.asking.scripted import Scripted


@pytest.fixture
def model(monkeypatch):
    return Scripted(monkeypatch)
