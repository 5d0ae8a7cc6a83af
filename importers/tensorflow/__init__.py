"""Reading TensorFlow models, without TensorFlow."""
