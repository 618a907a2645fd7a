"""The file for `[runtime] import_samplers`. CosmoSIS runs it without importing it."""

from sbi_sampler.cosmosis.sampler import register

register()
