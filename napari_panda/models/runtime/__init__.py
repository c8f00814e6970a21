"""Running an encoder: in PyTorch, or in OpenVINO."""
