"""The REST API that a QueueWay has."""
