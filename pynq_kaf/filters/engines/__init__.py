"""One protocol, and the engines that run a filter by it."""
