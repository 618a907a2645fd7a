"""The statistical models that learners are built from."""
