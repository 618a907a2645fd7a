"""Read and write files safely, with no pickle."""
