"""What each ONNX op means, by topic. Nothing here needs the onnx package."""
