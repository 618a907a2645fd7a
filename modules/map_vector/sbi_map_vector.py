"""The maps' statistics as one simulated vector, beside the observed one."""

from cosmosis.datablock import DataBlock

from sbi_sampler.cosmosis.maps.vector_module import VectorModule


def setup(options: DataBlock) -> VectorModule:
    return VectorModule(options)


def execute(block: DataBlock, module: VectorModule) -> int:
    module.execute(block)
    return 0
