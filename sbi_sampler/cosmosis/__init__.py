"""The way in from CosmoSIS: the sampler, our modules' classes, and every workaround."""
