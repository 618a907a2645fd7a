"""`python -m sbi_sampler.cli`, for where the `cosmosis-sbi` script is not on the PATH."""

from sbi_sampler.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
