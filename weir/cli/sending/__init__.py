"""Sends commands through any way in. Start at `sender.send`."""
