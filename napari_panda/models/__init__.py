"""Networks, label distributions and the model folder. `spec`, `catalogue` and `distributions` need no torch."""
