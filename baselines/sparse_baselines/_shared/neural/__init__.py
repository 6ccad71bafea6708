"""What the neural reimplementations share. It needs the `torch` extra."""
