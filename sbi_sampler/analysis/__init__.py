"""Comparisons and summaries of posteriors."""
