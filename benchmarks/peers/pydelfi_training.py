"""The CPU time of PyDELFI's training, on the rows that `method = paper` trained on in each round.

    python pydelfi_training.py ROUNDS.npz

PyDELFI needs TensorFlow 1, so this runs under Python 3.7. Its checkpoints leave out the graph,
which would otherwise take most of its time.
"""

import functools
import sys
import time

import numpy as np
import tensorflow as tf
from pydelfi import ndes, train


def main(path):
    rounds = np.load(path)
    size, count = rounds["x0"].shape[1], rounds["conditions0"].shape[1]
    flows = [
        ndes.ConditionalMaskedAutoregressiveFlow(count, size, [50, 50], tf.tanh, depth, index=depth)
        for depth in range(3, 9)
    ]
    trainers = [train.ConditionalTrainer(flow) for flow in flows]
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    saver = tf.train.Saver()
    saver.save = functools.partial(saver.save, write_meta_graph=False, write_state=False)
    tf.train.Saver = lambda: saver

    started = time.process_time()
    for number in range(len(rounds.files) // 2):
        rows = [rounds[f"{name}{number}"].astype(np.float32) for name in ("conditions", "x")]
        batch = max(len(rows[0]) // 8, 100)
        for trainer in trainers:
            trainer.train(session, rows, epochs=300, batch_size=batch, progress_bar=False)
    print(time.process_time() - started)


if __name__ == "__main__":
    main(sys.argv[1])
