"""The shipped model: the simulator that it learns from, and its training."""
