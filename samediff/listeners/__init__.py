"""What watches and steers a training run. Pass listeners to `fit`, or derive your own."""

from samediff.listeners.checkpoints import CheckpointListener
from samediff.listeners.profiling import ProfilingListener
from samediff.listeners.reporting import HistoryListener, ScoreListener
from samediff.listeners.stopping import EarlyStopping
from samediff.listeners.tensorboard import TensorBoardListener
from samediff.training.run import Listener, Run

__all__ = [
    "CheckpointListener",
    "EarlyStopping",
    "HistoryListener",
    "Listener",
    "ProfilingListener",
    "Run",
    "ScoreListener",
    "TensorBoardListener",
]
