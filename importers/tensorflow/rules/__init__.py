"""What each TensorFlow op means, by topic. Nothing here needs protobuf."""
