"""What the viewer knows, and the work that it waits for. No widgets here."""
