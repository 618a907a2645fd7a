"""Score compression of a theory vector, its data and its simulation."""

from cosmosis.datablock import DataBlock

from sbi_sampler.cosmosis.score_module import ScoreModule


def setup(options: DataBlock) -> ScoreModule:
    return ScoreModule(options)


def execute(block: DataBlock, compression: ScoreModule) -> int:
    compression.execute(block)
    return 0
