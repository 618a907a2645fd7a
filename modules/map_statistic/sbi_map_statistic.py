"""Band powers, third moments, peak counts or the l1 norm of shear maps."""

from cosmosis.datablock import DataBlock

from sbi_sampler.cosmosis.maps.statistic_module import StatisticModule


def setup(options: DataBlock) -> StatisticModule:
    return StatisticModule(options)


def execute(block: DataBlock, module: StatisticModule) -> int:
    module.execute(block)
    return 0
