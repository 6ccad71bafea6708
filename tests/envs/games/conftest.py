import pytest

from sparse_envs.games.rules import Match


@pytest.fixture
def matches(monkeypatch):
    """Every match that the test starts, oldest first, so that it can ask OpenSpiel what happened."""
    started, start = [], Match.__init__

    def record(match, *arguments):
        start(match, *arguments)
        started.append(match)

    monkeypatch.setattr(Match, "__init__", record)
    return started
