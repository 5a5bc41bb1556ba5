"""Large published models, exported with PyTorch and put through plumb. `make zoo` runs it."""
