"""One alarm's sum over several ways, in CloudWatch's metric math."""

from dataclasses import dataclass, field

from aws_cdk import Duration
from aws_cdk import aws_cloudwatch as cloudwatch

from weir.cdk.monitoring.signals import Series


@dataclass
class Total:
    """It has no term for a way that is not deployed."""

    terms: list[str] = field(default_factory=list)
    metrics: Series = field(default_factory=dict)

    def add(self, term: str, **series: Series) -> "Total":
        """For each way in the first series: `term`, with that way's metrics in its braces."""
        for way in next(iter(series.values())):
            # Missing data is a zero: neither Weir nor AWS reports one reliably.
            self.terms.append(term.format_map({k: f"FILL({way}_{k}, 0)" for k in series}))
            self.metrics |= {f"{way}_{key}": each[way] for key, each in series.items()}
        return self

    def metric(self, label: str, period: Duration) -> cloudwatch.IMetric:
        return cloudwatch.MathExpression(
            expression=" + ".join(self.terms),
            using_metrics={id: each.with_(period=period) for id, each in self.metrics.items()},
            label=label,
            period=period,
        )
