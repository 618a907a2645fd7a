"""Bayes factors and tension between finished runs."""
