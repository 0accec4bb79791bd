from collections import Counter


def pytest_ignore_collect(collection_path, config):
    # Only to import the database takes seconds, which a quick run should not pay.
    return True if config.option.markexpr == "not slow" else None


def pytest_terminal_summary(terminalreporter):
    total = Counter()
    for report in (*terminalreporter.getreports("passed"), *terminalreporter.getreports("failed")):
        total.update(dict(report.user_properties).get("op_db", {}))
    if total:
        terminalreporter.write_line("op_db: " + ", ".join(f"{n} {key}" for key, n in total.items()))
