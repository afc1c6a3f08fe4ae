# A bare checkout has no entry point to load the plugin. The name is the same, so it loads once.
pytest_plugins = ["gpuops.pytest_plugin", "pytester"]
