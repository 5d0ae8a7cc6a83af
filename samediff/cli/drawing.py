"""`samediff draw`."""

from __future__ import annotations

import argparse

from samediff.cli import destinations, models, values

PURPOSE = "draw a model's graph as an SVG file"
DESCRIPTION = "Draw a model's graph. In a large one, name scopes are folded into single boxes."
EXAMPLES = """\
samediff draw model.onnx -o model.svg
samediff draw bert.onnx --scope /encoder/layer.0 -o layer.svg
samediff draw frozen.pb --from pool --to logits -o head.svg
"""


def declare(parser: argparse.ArgumentParser) -> None:
    models.declare(parser)
    destinations.declare(parser, ".svg")
    parser.add_argument(
        "--depth",
        type=values.count,
        metavar="N",
        help="fold the name scopes at this depth (default: as far as it takes to be readable)",
    )
    parser.add_argument("--scope", metavar="NAME", help="draw only the inside of this name scope")


def execute(options: argparse.Namespace) -> None:
    destinations.require_writable(options.destination, options)
    options.trainable = models.format_of(options) != "samediff"  # So that weights show as such.
    sd = models.load(options)
    sd.draw(options.outputs, depth=options.depth, scope=options.scope).save(options.destination)
