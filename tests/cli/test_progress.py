import time

from knowledge_pipeline.cli import progress


def test_long_work_with_nothing_to_count_is_announced_once(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_LINE_SECONDS", 0.01)
    shown = ""
    with progress.show_progress("Preparing", None), progress.show_progress("Parsing", 5):
        while "Preparing" not in shown or shown.count("Parsing") < 20:
            time.sleep(0.01)
            shown += capsys.readouterr().err
    assert shown.count("Preparing") == 1
