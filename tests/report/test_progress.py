import logging
import sys

from sparksel.report import progress


def test_a_terminal_gets_a_line_for_each_step_and_its_descriptor_back(capfd, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    logger = logging.getLogger("sparksel")
    with progress.shown():
        spinner = logger.handlers[-1]
        logger.info("Reading")
        logger.info("Selecting")
    lines = capfd.readouterr().err
    assert lines.index("s  Reading") < lines.index("s  Selecting")
    assert spinner.console.file.closed
    # As logging does once more at exit.
    spinner.close()
