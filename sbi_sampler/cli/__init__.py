"""The cosmosis-sbi command."""
