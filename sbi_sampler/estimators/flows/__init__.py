"""Masked autoregressive flows. Importing a module other than `backend` loads TensorFlow."""
