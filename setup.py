"""Packaging. A wheel holds only `sbi_sampler`, with the three top-level folders inside it."""

from pathlib import Path

from setuptools import find_packages, setup

BUNDLED = {f"sbi_sampler.bundled.{name}": name for name in ("modules", "pipelines", "ini")}

setup(
    name="cosmosis-sbi",
    version="0.1.0",
    description="Simulation-based inference for CosmoSIS",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.11",
    packages=[*find_packages(include=["sbi_sampler*"]), *BUNDLED],
    package_dir=BUNDLED,
    package_data={package: ["*.ini", "*/*.py", "*/*.yaml"] for package in BUNDLED},
    install_requires=["cosmosis>=3.25"],
    entry_points={"console_scripts": ["cosmosis-sbi = sbi_sampler.cli.main:main"]},
)
