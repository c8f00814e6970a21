"""What is drawn on the canvas, and done there with the mouse."""
