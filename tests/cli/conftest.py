import numpy as np
import pytest
from cosmosis.output.text_output import TextColumnOutput

from sbi_sampler.cli.main import main

VALUES_AND_PRIORS = """START_OF_VALUES_INI
[cosmological_parameters]
s_8 = 0.1 0.8 1.3
omega_m = 0.0 0.3 1.0
mnu = 0.06
END_OF_VALUES_INI
START_OF_PRIORS_INI
[cosmological_parameters]
omega_m = uniform 0.2 0.5
END_OF_PRIORS_INI"""


@pytest.fixture
def command(capsys):
    """Run cosmosis-sbi in this process, for its status, output and errors."""

    def run(*arguments):
        status = main(list(map(str, arguments)))
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def columns():
    rng = np.random.default_rng(0)
    return {
        "COSMOLOGICAL_PARAMETERS--S_8": rng.normal(0.8, 0.02, 1000),
        "cosmological_parameters--omega_m": rng.uniform(0.2, 0.5, 1000),
        "post": rng.normal(size=1000),
    }


@pytest.fixture
def write_chain(tmp_path):
    """Write a chain through CosmoSIS's own writer."""

    def write(columns, metadata=None, final=None, name="chain.txt"):
        output = TextColumnOutput(str(tmp_path / name))
        for column in columns:
            output.add_column(column, float)
        for key, value in {"sampler": "weighted_metropolis", **(metadata or {})}.items():
            output.metadata(key, value)
        for line in VALUES_AND_PRIORS.splitlines():
            output.comment(line)
        for row in np.column_stack(list(columns.values())).tolist():
            output.parameters(row)
        for key, value in (final or {}).items():
            output.final(key, value)
        output.close()
        return tmp_path / name

    return write
