"""The spectra of shells of matter, and their lensing and alignment weights."""

from cosmosis.datablock import DataBlock

from sbi_sampler.cosmosis.maps.shells_module import ShellsModule


def setup(options: DataBlock) -> ShellsModule:
    return ShellsModule(options)


def execute(block: DataBlock, module: ShellsModule) -> int:
    module.execute(block)
    return 0
