"""The PyTorch binding. docs/architecture.md tells how its parts fit together."""
