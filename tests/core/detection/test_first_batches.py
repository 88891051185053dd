from tests.support.processes import run_python

CONCURRENT_START_SCRIPT = """
import builtins, faulthandler, time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from wcirs_core.detection.model import Model
from wcirs_core.detection.openvino_engine import OpenVinoEngine

def import_slowly(*arguments, load=builtins.__import__):
    time.sleep(0.1)  # OpenVINO imports numpy under a lock; yield to the other thread
    return load(*arguments)

model = Model.load()
engine = OpenVinoEngine(model)
blank = np.zeros((1, model.card.input_size, model.card.input_size, 3), np.uint8)
faulthandler.dump_traceback_later(20, exit=True)
builtins.__import__ = import_slowly
with ThreadPoolExecutor(2) as threads:
    print(len(list(threads.map(engine.run_batch, [blank, blank]))))
"""


def test_openvino_engine_first_concurrent_batches_do_not_deadlock(tmp_path):
    assert run_python(tmp_path, "-c", CONCURRENT_START_SCRIPT).stdout.split() == ["2"]
