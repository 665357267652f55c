"""Keys that several architectures read. One that only a single family reads is declared beside it."""

from typing import Any

from ..key import Key
from .attention import *  # noqa: F403
from .common import *  # noqa: F403
from .common import HPARAMS
from .experts import *  # noqa: F403
from .ngram import *  # noqa: F403
from .precision import *  # noqa: F403
from .precision import PRECISION
from .recurrent import *  # noqa: F403
from .tokenizer import *  # noqa: F403
from .tokenizer import TOKENIZER
from .window import *  # noqa: F403

# What the loader reads for every architecture.
COMMON: tuple[Key[Any], ...] = (*HPARAMS, *PRECISION, *TOKENIZER)
