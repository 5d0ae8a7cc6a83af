"""`samediff draw`."""

from __future__ import annotations

import argparse
import functools

from samediff.cli import destinations, models, values

PURPOSE = "draw a model's graph as an SVG file"
DESCRIPTION = "Draw a model's graph. In a large one, name scopes are folded into single boxes."
EXAMPLES = """\
samediff draw model.onnx -o model.svg
samediff draw bert.onnx --depth 2 -o layers.svg
samediff draw frozen.pb --from pool --to logits -o head.svg
"""


def declare(parser: argparse.ArgumentParser) -> None:
    models.declare(parser)
    destinations.declare(parser, ".svg")
    parser.add_argument(
        "--depth",
        type=functools.partial(values.count, least=0),
        metavar="N",
        help="how many levels of name scopes to open (default: as many as stay readable)",
    )


def execute(options: argparse.Namespace) -> None:
    destinations.require_writable(options.destination, options)
    options.trainable = models.format_of(options) != "samediff"  # So that weights show as such.
    sd = models.load(options)
    sd.draw(options.outputs, depth=options.depth).save(options.destination)
