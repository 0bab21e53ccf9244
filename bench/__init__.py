"""The benchmark: tilespill beside its peers. docs/benchmarks.md gives the method."""
