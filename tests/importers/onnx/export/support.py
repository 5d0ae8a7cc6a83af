"""Exporting a graph, and running the file in ONNX Runtime."""

import onnx
import onnxruntime

from samediff.importers import export_onnx
from tests.importers.onnx.support import assert_same


class Exported:
    """A file that has passed the checker."""

    def __init__(self, sd, path, outputs=None, optimize=True):
        export_onnx(sd, path, outputs)
        onnx.checker.check_model(path, full_check=True)
        self.sd, self.model = sd, onnx.load(path, load_external_data=False)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        if not optimize:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self.session = onnxruntime.InferenceSession(path, options)
        self.inputs = [value.name for value in self.model.graph.input]
        self.outputs = [value.name for value in self.model.graph.output]
        self.op_types = [node.op_type for node in self.model.graph.node]

    def run(self, feeds):
        results = self.session.run(None, {name: feeds[name] for name in self.inputs})
        return dict(zip(self.outputs, results, strict=True))

    def check(self, tolerance=1e-5, /, **feeds):
        expected = self.sd.output(feeds, self.outputs)
        for name, value in self.run(feeds).items():
            assert_same(value, expected[name], tolerance)
