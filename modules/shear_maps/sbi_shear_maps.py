"""One realisation of a survey's shear maps."""

from cosmosis.datablock import DataBlock

from sbi_sampler.cosmosis.maps.shear_module import ShearModule


def setup(options: DataBlock) -> ShearModule:
    return ShearModule(options)


def execute(block: DataBlock, module: ShearModule) -> int:
    module.execute(block)
    return 0
