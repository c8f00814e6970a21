"""The catalogue of models, and installing them."""
