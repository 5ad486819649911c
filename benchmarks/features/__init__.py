"""Each feature through the interface that users call, small and ten times as large."""
