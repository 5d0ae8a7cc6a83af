"""``python -m samediff``, which is the `samediff` command."""

from samediff.cli.main import start

if __name__ == "__main__":
    start()
