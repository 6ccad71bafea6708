"""How a world's state is seen. Each encoder knows its observation space, and how to `encode`."""
