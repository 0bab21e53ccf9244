"""What `check` found."""

from dataclasses import dataclass

from tilespill._report import Report


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison:
    """Relative L2 errors, by kind ("outputs", "gradients", "buffers") and then by name."""

    errors: dict[str, dict[str, float]]
    limits: dict[str, float]
    report: Report  # Of the tiled call.
    is_smooth: bool  # SiLU stood in for ReLU.

    def __str__(self) -> str:
        verdict = "differs from" if failures(self) else "matches"
        lines = [
            f"In {self.report.to_dict()['tiles']:,} tiles, the module {verdict} its untiled self."
        ]
        for kind, errors in self.errors.items():
            if errors:
                worst = max(errors, key=errors.__getitem__)
                lines.append(
                    f"  {kind:10} the worst of {len(errors)} is {worst}, with an error of "
                    f"{errors[worst]:.1e}; the limit is {self.limits[kind]:.0e}"
                )
        if self.is_smooth:
            lines.append("SiLU stood in for ReLU, whose choices rounding had changed.")
        return "\n".join(lines)

    __repr__ = __str__


def failures(comparison: Comparison) -> list[str]:
    """The kinds that miss their limits."""
    return [
        kind
        for kind, errors in comparison.errors.items()
        if not all(error <= comparison.limits[kind] for error in errors.values())
    ]
