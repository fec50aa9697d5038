"""What a model file holds: safe loading, migrations of older files, and ONNX."""
