"""Every kind of source and target behind one face, for the conformance suite and the chaos run."""

from .end import Aside, End
from .pulled import Files, Mail
from .queue import Queue
from .timer import Timer
from .topic import Topic

__all__ = ["Aside", "End", "Files", "Mail", "Queue", "Timer", "Topic"]
