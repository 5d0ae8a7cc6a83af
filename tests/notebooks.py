"""Runs the notebooks in examples/, each in a new kernel. One fails on an error or a warning."""

import argparse
import os
import sys

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from tests.support import ROOT

EXAMPLES = ROOT / "examples"

# Whoever opens a notebook sees progress bars, but they are not worth keeping.
QUIET = {"TQDM_DISABLE": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "HF_HUB_VERBOSITY": "error"}


def failure(notebook):
    """Runs it, which fills in its outputs, and tells what went wrong if anything did."""
    client = NotebookClient(
        notebook, record_timing=False, coalesce_streams=True, extra_arguments=["--log-level=ERROR"]
    )
    try:
        client.execute(cwd=EXAMPLES, env=os.environ | QUIET)
    except CellExecutionError as error:
        return str(error)
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", ()))
    return "".join(output.text for output in outputs if output.get("name") == "stderr")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="how the files' names begin; by default, all")
    parser.add_argument("--offline", action="store_true", help="skip those that download")
    parser.add_argument("--refresh", action="store_true", help="write the new outputs to the files")
    arguments = parser.parse_args()

    paths = []
    for name in arguments.names or [""]:
        paths += sorted(EXAMPLES.glob(f"{name}*.ipynb")) or parser.error(f"no notebook is {name}*")

    counts = dict.fromkeys(["passed", "failed", "skipped"], 0)
    for path in paths:
        notebook = nbformat.read(path, as_version=4)
        if arguments.offline and notebook.metadata.get("needs_download"):
            result, problem = "skipped", ""
        else:
            problem = failure(notebook)
            result = "failed" if problem else "passed"
        if arguments.refresh and result == "passed":
            nbformat.write(notebook, path)
        counts[result] += 1
        print(f"{path.name} {result}\n{problem}".strip(), flush=True)
    print(", ".join(f"{count} {result}" for result, count in counts.items()))
    sys.exit(counts["failed"] > 0)


if __name__ == "__main__":
    main()
