"""Each command's flags. Its work is imported only when it runs, so that `--help` is quick."""
