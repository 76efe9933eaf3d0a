"""A live account's folder: the run that was deployed, the journal, and a checkpoint."""

import json
import pickle
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from btfactor.api.settings import Settings
from btfactor.compute.cache import Cache
from btfactor.compute.contents import digest_of
from btfactor.compute.sources import installation
from btfactor.data.market import Market
from btfactor.engine.loop import State
from btfactor.results.result import Result
from btfactor.workflow.config.load import Config, load_config
from btfactor.workflow.live.journal import RUN, Journal
from btfactor.workflow.live.seen import Seen
from btfactor.workflow.runs.folders import peek

CHECKPOINT = "checkpoint"
# So that the last morning can be replaced without a rebuild, even if a later one failed.
_CHECKPOINTS_KEPT = 3


class LiveAccount:
    """`data` is the folder that the data paths start from, if not the one that was deployed."""

    def __init__(self, folder: Path, journal: Journal, data: str | Path | None = None) -> None:
        self.folder = folder
        self.journal = journal
        (terms,) = journal.read("account").to_dict("records")
        self.config: Config = load_config(
            folder / RUN, data or terms["data_folder"], json.loads(terms["overrides"])
        )
        self._checkpoints = Cache(folder / CHECKPOINT)

    @cached_property
    def seen(self) -> Seen:
        return Seen(self.journal, self.config.market())

    @property
    def market(self) -> Market:
        """Today's."""
        return self.seen.market

    @cached_property
    def settings(self) -> Settings:
        return replace(self.config.settings, end=None).on(self.market.clock)

    @cached_property
    def backtest(self) -> Result:
        """The run that was deployed, as it was saved."""
        return peek(self.folder / RUN)

    def mornings(self) -> pd.DataFrame:
        """By number, those that were not replaced. The first is the deployment."""
        return self.journal.standing("mornings").set_index("morning")

    @cached_property
    def _installation(self) -> str:
        return installation()

    def _key(self, time: str) -> str:
        return digest_of(time, self._installation)[:32]

    def checkpoint(self, time: str) -> State | None:
        """The state after the morning of that `time`, if it was saved under the versions now installed."""
        if (data := self._checkpoints.read(self._key(time))) is None:
            return None
        state: State = pickle.loads(data)
        return state

    def save_checkpoint(self, time: str, state: State) -> None:
        """It is only a shortcut, so a full disk is no error."""
        with suppress(OSError):
            self._checkpoints.write(self._key(time), time, pickle.dumps(state))

    def drop_old_checkpoints(self) -> None:
        times = self.mornings()["time"].tail(_CHECKPOINTS_KEPT)
        kept = [self._checkpoints.path(self._key(time)) for time in times]
        with suppress(OSError):
            for path in set(self._checkpoints.entries()).difference(kept):
                path.unlink()
