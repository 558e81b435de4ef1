"""Adaptive filters: the estimator, and the engines that run it on each back end."""
