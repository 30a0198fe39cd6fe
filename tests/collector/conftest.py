import pytest
from click.testing import CliRunner

from ecoaccel.cli import main
from tests.support.desk import open_desk
from tests.support.fleet import erased


@pytest.fixture
def desk(tmp_path, database):
    # The audit forks, so it must come before the test client's threads.
    erased()
    with open_desk(tmp_path / "collector", database) as opened:
        yield opened


@pytest.fixture
def command():
    """Runs `ecoaccel` in this process, which is a second quicker."""

    def run(*arguments):
        result = CliRunner().invoke(main, list(map(str, arguments)))
        return result.exit_code, result.output

    return run
