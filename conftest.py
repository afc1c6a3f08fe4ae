# A bare checkout has no entry point to load the plugin. The name is the same, so it loads once.
pytest_plugins = ["gpuops.pytest_plugin", "pytester"]


def pytest_runtest_protocol(item):
    """The suite's cases run as under `gpuops validate`, unless JUnit needs all three reports."""
    from gpuops.jobs.names import is_suite_test
    from gpuops.pytest_plugin.workers.executor import run_in_one_report

    is_plain = is_suite_test(item.nodeid) and not item.config.option.xmlpath
    return run_in_one_report(item) if is_plain else None
